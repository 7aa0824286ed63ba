"""Environments, the run loop, comparisons and studies."""
