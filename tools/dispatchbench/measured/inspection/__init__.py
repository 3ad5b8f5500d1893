"""What is found out about a case apart from its time."""
