"""A case, and how it becomes a loop whose route is proven."""
