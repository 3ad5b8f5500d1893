"""Reading and writing asv's results, and our files beside them."""
