"""Attributes of nodes: from a table or a matrix, to the few dense columns that models use."""
