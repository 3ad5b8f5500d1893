"""Timing both sides in pairs of processes that take turns on one core."""
