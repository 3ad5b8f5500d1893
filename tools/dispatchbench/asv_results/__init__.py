"""Reading and writing asv's configuration, its results, and our files beside them."""
