"""The ways to measure two sides. Each folder implements ``protocol.Instrument``."""
