"""Where a ledger is kept: in an SQLite file, or on a PostgreSQL server. Both run the same queries."""

import os
import re

from sparsebandit.campaign.store.ledger import Ledger
from sparsebandit.campaign.store.sqlite import SqliteLedger
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike

# Wide, so that a mistyped address is refused, and is not shown with its password as the name of a file.
_ADDRESS = re.compile(r"://|^\s*postgres[\w+]*:|\b(password|dbname)\s*=", re.IGNORECASE)
_WITH_PASSWORD = re.compile(r":/+[^\s:/@]*:.*@|\bpassword\s*=")


def refuse_addresses(*files: object) -> None:
    """A ledger's URL in a file's place would be quoted, with its password, as a file that is not there."""
    if any(isinstance(file, str | os.PathLike) and _WITH_PASSWORD.search(str(file)) for file in files):
        raise InputError("a URL with a password stands where a file belongs. Only the ledger can be a URL.")


def ledger_at(place: PathLike | Ledger) -> Ledger:
    """For a path or a `postgresql://` URL. Nothing is opened yet."""
    if isinstance(place, Ledger):
        return place
    if not _ADDRESS.search(os.fspath(place)):
        return SqliteLedger(place)
    try:
        from sparsebandit.campaign.store.postgres import PostgresLedger
    except ImportError as error:
        raise InputError(
            "a campaign on PostgreSQL needs psycopg. Install sparsebandit's postgres extra, or run "
            "pip install 'psycopg[binary]'."
        ) from error
    return PostgresLedger(os.fspath(place))
