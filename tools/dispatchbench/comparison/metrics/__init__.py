"""The metrics. Each joins an instrument, which takes samples, to the rule that judges them."""
