"""What a hot loop hides: the lines that a case runs, its first call, and its memory."""
