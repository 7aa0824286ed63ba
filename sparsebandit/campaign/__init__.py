"""The ledger of live trials."""
