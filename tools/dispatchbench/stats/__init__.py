"""Estimates, intervals and verdicts, as pure functions of numbers."""
