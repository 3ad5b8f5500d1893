"""Counting the instructions of both sides under valgrind."""
