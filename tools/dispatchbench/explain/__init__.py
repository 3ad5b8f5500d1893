"""From a finding to the functions and lines behind it."""
