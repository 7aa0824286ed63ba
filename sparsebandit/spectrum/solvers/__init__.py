"""One file for each eigensolver."""
