"""Files and frames to typed columns, and columns to their roles."""

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
