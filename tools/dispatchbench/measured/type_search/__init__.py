"""Finding a library's tensor-like types, their constructors and the calls that they support."""
