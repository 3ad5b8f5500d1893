"""Errors, warnings, files and the case id, which every other folder may import."""
