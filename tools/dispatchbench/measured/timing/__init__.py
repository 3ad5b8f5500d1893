"""The timed loop, and what keeps the machine's noise out of its times."""
