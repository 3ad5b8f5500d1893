"""Reading profiles, matching their frames, taking their difference, and drawing it."""
