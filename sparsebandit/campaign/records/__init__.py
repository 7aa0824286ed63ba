"""What the ledger holds, read and changed without any model."""
