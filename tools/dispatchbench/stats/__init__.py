"""Estimates, confidence intervals and verdicts, as pure functions of numbers."""
