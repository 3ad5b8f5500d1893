"""One module for each command. A module's docstring is the start of the command's `--help`."""
