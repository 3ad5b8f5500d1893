"""Folded stacks: reading them, matching their frames, and taking their difference."""
