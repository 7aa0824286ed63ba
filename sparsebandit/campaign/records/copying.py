"""Copying a campaign between stores, row for row, from one consistent view into one transaction."""

from contextlib import suppress

from sparsebandit.campaign.records.settings import find_basis, read_settings, record_place
from sparsebandit.campaign.store import Ledger, schema
from sparsebandit.errors import InputError


def copy(source: Ledger, target: Ledger) -> None:
    # The source is let go before the commit, so that no failure of its own can follow a copy that was made.
    with target.creating() as new, source.reading() as old:
        for table in schema.TABLES:
            rows = old.execute(f"SELECT * FROM {table} ORDER BY 1")
            statement = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})"
            for row in rows:
                new.write(statement, row)
        settings = read_settings(source, old)
        with suppress(InputError):  # a host that has no basis can still copy
            record_place(target, new, find_basis(settings)[1])
