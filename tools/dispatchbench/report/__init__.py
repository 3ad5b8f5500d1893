"""The pull-request summary and its tables."""
