"""The users' models, rebuilt from the ledger and kept up to date between calls."""
