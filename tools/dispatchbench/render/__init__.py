"""Tables, numbers, names and output formats, for every command."""
