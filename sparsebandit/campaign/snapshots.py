"""Snapshots are a cache. Deleting them is safe: the model is rebuilt from the trials."""

import zlib
from collections.abc import Mapping
from typing import Any

from sparsebandit import __version__
from sparsebandit.campaign.settings import Settings
from sparsebandit.campaign.store import Database, archives, schema

POOL = 0
"""Stands for the user in the snapshot of what all users share."""


def _checksum(settings: Settings, user: int, rewards: int, state: bytes) -> int:
    """A snapshot made by another release, or on another basis, fails this and is passed over."""
    context = (__version__, schema.VERSION, settings.fingerprint, settings.policy, user, rewards)
    return zlib.crc32(state, zlib.crc32(repr(context).encode()))


def rewards_in(db: Database, user: int) -> int:
    found = db.execute("SELECT rewards FROM snapshots WHERE user = ?", (user,)).fetchone()
    return found[0] if found else 0


def store(db: Database, settings: Settings, user: int, rewards: int, arrays: Mapping[str, Any]) -> None:
    if len(state := archives.to_bytes(arrays)) <= archives.LARGEST_BYTES:
        row = (user, rewards, _checksum(settings, user, rewards, state), state)
        db.write("DELETE FROM snapshots WHERE user = ?", (user,))
        db.write("INSERT INTO snapshots VALUES (?, ?, ?, ?)", row)


def load(db: Database, settings: Settings, user: int, most: int) -> tuple[int, archives.Arrays | None]:
    """A sound snapshot of at most so many rewards, and how many it stands in for."""
    query = "SELECT rewards, checksum, CAST(state AS BLOB) FROM snapshots WHERE user = ? AND rewards <= ?"
    found = db.execute(query, (user, most)).fetchone()
    if found is None or found[1] != _checksum(settings, user, found[0], found[2]):
        return 0, None
    return found[0], archives.from_bytes(found[2])
