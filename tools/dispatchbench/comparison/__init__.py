"""From samples to verdicts. Nothing here knows a clock, torch or an output format."""
