"""From a name on the command line to a process that imports just that code."""
