"""Statistics, every rule that gives a verdict, and the outcome. Nothing here measures."""
