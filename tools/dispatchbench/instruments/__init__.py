"""Taking samples of time, instructions, first calls and memory. Nothing here judges them."""
