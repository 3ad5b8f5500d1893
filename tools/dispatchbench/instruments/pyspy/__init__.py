"""Profiling with py-spy, which shows the functions behind a change in time."""
