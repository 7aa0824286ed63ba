"""A sparse L D L' factorisation, with its ordering and its kernels."""
