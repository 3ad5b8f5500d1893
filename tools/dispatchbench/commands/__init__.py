"""One module a command: its flags, and the wiring of the steps behind it."""
