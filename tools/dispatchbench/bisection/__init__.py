"""`bisect`: the commit at which a case moved."""
