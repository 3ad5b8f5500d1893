"""What a diff changes, which cases run it, and which cases to choose."""
