"""Timing both sides in pairs of processes that alternate on one core."""
