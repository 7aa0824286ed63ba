"""Arrays inside the ledger, as NumPy .npz archives. They hold no pickles, and carry their own checksums."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.campaign.store.ledger import Database
from sparsebandit.errors import LimitError

Arrays = dict[str, NDArray[Any]]
LARGEST_BYTES = 999_000_000
"""SQLite holds at most 10⁹ bytes in one row."""


def check_size(name: str, size: int) -> None:
    if size > LARGEST_BYTES:
        advice = "Give fewer columns, or a sparse matrix" if name == "features" else "Give a part of it"
        raise LimitError(
            f"a campaign holds at most 1 GB of {name}, and this takes {size / 1e9:.2f} GB. {advice}."
        )


def to_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def from_bytes(data: bytes) -> Arrays:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        try:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        except (ValueError, EOFError, RuntimeError) as error:
            raise zipfile.BadZipFile(error) from error


def pack_ids(ids: Any) -> NDArray[Any]:
    """Whole numbers as they are, and text as the bytes of a JSON list."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind == "i":
        return ids.astype(np.int64)
    return np.frombuffer(json.dumps(list(ids)).encode(), np.uint8)


def unpack_ids(packed: NDArray[Any]) -> Any:
    return json.loads(packed.tobytes()) if packed.dtype == np.uint8 else packed


def store(db: Database, name: str, arrays: Arrays) -> None:
    check_size(name, sum(array.nbytes for array in arrays.values()))
    db.write("DELETE FROM inputs WHERE name = ?", (name,))
    db.write("INSERT INTO inputs VALUES (?, ?)", (name, to_bytes(arrays)))


def has(db: Database, name: str) -> bool:
    return db.execute("SELECT 1 FROM inputs WHERE name = ?", (name,)).fetchone() is not None


def load(db: Database, name: str) -> Arrays | None:
    found = db.execute("SELECT CAST(archive AS BLOB) FROM inputs WHERE name = ?", (name,)).fetchone()
    try:
        return found and from_bytes(found[0])
    except zipfile.BadZipFile as error:
        raise zipfile.BadZipFile(f"its {name} has changed") from error
