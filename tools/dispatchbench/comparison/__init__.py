"""The engine, the `Comparison` that it returns, and the pull-request summary."""
