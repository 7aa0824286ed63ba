"""The eigensolvers, the steps that they share, and the choice among them."""
