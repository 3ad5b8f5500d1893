"""The pipeline that every comparison goes through, and its result."""
