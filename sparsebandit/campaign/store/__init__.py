"""Where a ledger is kept: in an SQLite file, or on a PostgreSQL server. Both run the same queries."""
