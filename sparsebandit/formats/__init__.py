"""Files to graphs, and tables of node values."""
