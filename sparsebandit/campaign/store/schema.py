"""The ledger's tables, which are the same in both stores, and how arrays are kept in them."""

import io
import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
VERSION = 3

# Times are ISO 8601 in UTC, of one width so that they sort as text. Ids count from 1, without gaps.
_SCRIPT = """
CREATE TABLE settings (
    policy TEXT NOT NULL,           -- JSON: the rule, the model and every setting
    seed INTEGER NOT NULL,
    holdout REAL NOT NULL,
    created_at TEXT NOT NULL,
    half_life_seconds REAL,         -- where rewards fade by time. One in rewards is part of the policy
    pool_rewards INTEGER NOT NULL DEFAULT 0,  -- ever told to a pooled campaign, withdrawn ones included
    edit_stamp INTEGER NOT NULL DEFAULT 0,    -- random, and replaced when open models cannot just catch up
    goal TEXT,                      -- what the rewards measure, such as yield
    unit TEXT                       -- such as %, once rewards have been told with one
);

CREATE TABLE bases (                -- the last row is in use
    id INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    relative_path BLOB NOT NULL,    -- from the ledger's folder, if it has one
    absolute_path BLOB NOT NULL,
    nodes INTEGER NOT NULL,
    text_ids INTEGER NOT NULL,
    since TEXT NOT NULL
);

CREATE TABLE inputs (
    name TEXT PRIMARY KEY,          -- prior_mean, features, cost or history
    archive BLOB NOT NULL           -- a NumPy .npz of plain arrays, with the ids of their nodes
);

CREATE TABLE users (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    picks INTEGER NOT NULL DEFAULT 0,
    rewards INTEGER NOT NULL DEFAULT 0,
    edit_stamp INTEGER NOT NULL DEFAULT 0,
    spent REAL NOT NULL DEFAULT 0   -- the cost of the user's trials, or their number
);

CREATE TABLE asks (                 -- one for each user served
    id INTEGER PRIMARY KEY,
    user INTEGER NOT NULL REFERENCES users,
    key TEXT,
    asked_at TEXT NOT NULL,
    basis INTEGER NOT NULL REFERENCES bases,
    known INTEGER NOT NULL,         -- how many rewards the user had then
    open INTEGER,                   -- with random picks and no repeats: candidates still open,
    used BLOB,                      -- and a compressed bit for each earlier pick that closed a candidate
    candidates INTEGER,             -- how many nodes it chose among. Null if asked under version 1
    pool_known INTEGER,             -- settings.pool_rewards at the time
    UNIQUE (user, key)
);

CREATE TABLE tells (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL,           -- of the users, nodes and rewards, in any order
    key TEXT,
    told_at TEXT NOT NULL,
    file TEXT                       -- its name, or empty if none. Null if told before version 3
);
CREATE INDEX tells_by_digest ON tells (digest);

CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    user INTEGER NOT NULL REFERENCES users,
    node TEXT NOT NULL,             -- so that 7 and "7" stay one node across a rebase
    source TEXT NOT NULL,           -- model, random or elsewhere
    ask INTEGER REFERENCES asks,
    pick INTEGER,                   -- its place among the user's picks, from 0
    mean REAL,
    sd REAL,
    expired_at TEXT,
    reward REAL,
    tell INTEGER REFERENCES tells,
    told INTEGER,                   -- its place among the user's rewards, from 1
    by_node INTEGER NOT NULL DEFAULT 0,  -- told without its trial number
    cost REAL,
    failed_at TEXT,
    pool_told INTEGER,              -- if pooled, its place among all rewards. A withdrawal leaves a gap
    notes TEXT,                     -- JSON: the other cells of the rows that were told for it
    CHECK ((reward IS NULL) = (told IS NULL))
);
CREATE INDEX trials_as_told ON trials (user, told);
CREATE INDEX trials_by_node ON trials (user, node);
CREATE INDEX trials_by_ask ON trials (ask) WHERE ask IS NOT NULL;
CREATE INDEX trials_as_pooled ON trials (pool_told) WHERE pool_told IS NOT NULL;

CREATE TABLE corrections (
    id INTEGER PRIMARY KEY,
    trial INTEGER NOT NULL REFERENCES trials,
    old_reward REAL NOT NULL,
    corrected_at TEXT NOT NULL
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    trial INTEGER NOT NULL REFERENCES trials,
    kind TEXT NOT NULL,             -- failed or withdrawn
    reward REAL,                    -- the reward that was withdrawn, or null if a failure was
    happened_at TEXT NOT NULL
);
CREATE INDEX events_by_trial ON events (trial);

CREATE TABLE snapshots (            -- a pooled model's last fit. It may be deleted at any time
    rewards INTEGER NOT NULL,
    checksum INTEGER NOT NULL,      -- of the state and of all that it was computed under
    state BLOB NOT NULL
)
"""
STATEMENTS = _SCRIPT.split(";\n")
TABLES = re.findall(r"CREATE TABLE (\w+)", _SCRIPT)
"""Each comes after those that it refers to."""


def pack_arrays(arrays: dict[str, Any]) -> bytes:
    """As a NumPy .npz archive, which carries its own checksums."""
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def unpack_arrays(packed: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(packed), allow_pickle=False))


def pack_ids(ids: Any) -> NDArray[Any]:
    """Whole numbers as they are, and text as the bytes of a JSON list."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind == "i":
        return ids.astype(np.int64)
    return np.frombuffer(json.dumps(list(ids)).encode(), np.uint8)


def unpack_ids(packed: NDArray[Any]) -> Any:
    return json.loads(packed.tobytes()) if packed.dtype == np.uint8 else packed
