"""`history`: speedups and steps over commits, with their table and page."""
