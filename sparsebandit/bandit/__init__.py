"""Models, rules and the named policies."""
