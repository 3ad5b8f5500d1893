"""What a hot loop hides: the lines that a case runs, its first call, and the memory that it keeps."""
