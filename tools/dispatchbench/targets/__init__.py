"""Turning a name on the command line into a process that imports exactly that code."""
