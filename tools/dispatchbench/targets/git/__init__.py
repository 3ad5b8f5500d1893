"""Reading a git repository, without ever changing it."""
