"""`scan`: what dispatch costs a user's script, and the report on it."""
