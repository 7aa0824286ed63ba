"""Simulations: one run, comparisons of policies, the published studies, and tests on a graph or a log."""
