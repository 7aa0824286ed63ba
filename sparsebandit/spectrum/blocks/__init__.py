"""Blocks of vectors and the matrix that acts on them, in this process or on a Dask cluster."""
