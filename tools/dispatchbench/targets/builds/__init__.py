"""Giving each commit the binaries that were built from its own native sources."""
