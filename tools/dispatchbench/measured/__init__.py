"""Scripts for the measured process. They are run by path, and import nothing from this package."""
