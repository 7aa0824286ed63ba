"""Finds the row with the best score. `search` drives it, and `scoring` says what a score is."""
