"""Saved runs and asv's results, and the migration of what earlier releases stored."""
