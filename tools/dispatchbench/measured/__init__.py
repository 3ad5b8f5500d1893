"""What runs in the measured process, which needs only the standard library and torch."""
