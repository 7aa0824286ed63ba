"""Finding the row with the best score."""
