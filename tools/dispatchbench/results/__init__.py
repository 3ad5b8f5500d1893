"""What is kept on disk between measuring and comparing."""
