"""Finding a campaign's ledger and its basis, a transaction on them, and what a process keeps between two."""

import json
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.campaign.store.ledger import Database, Ledger, Mode
from sparsebandit.campaign.store.schema import Arrays, unpack_arrays
from sparsebandit.campaign.store.sqlite import SqliteLedger
from sparsebandit.campaign.wording import TableWords
from sparsebandit.errors import InputError
from sparsebandit.ids import NodeId, as_integer
from sparsebandit.output import PathLike, check_writable
from sparsebandit.spectrum import Basis

POOLED = "pooled"
"""The policy's name where users learn from each other."""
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


def basis_path(path: PathLike) -> PathLike:
    refuse_addresses(path)
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"a campaign needs the path of a saved basis, not a {type(path).__name__}, since it must "
            "find the basis again. Call basis.save(path) first."
        )
    return path


@dataclass
class Settings:
    """The row of `settings`, and that of `bases` which is in use. The schema describes them."""

    policy: dict[str, Any]
    seed: int
    holdout: float
    created_at: str
    half_life_seconds: float | None
    edit_stamp: int
    goal: str | None
    basis_number: int
    fingerprint: str
    relative_path: bytes
    absolute_path: bytes
    nodes: int
    text_ids: int
    unit: str | None = field(compare=False)
    pool_rewards: int = field(compare=False)
    """These two change with rewards, which models catch up on."""

    def __post_init__(self) -> None:
        self.repeat, self.minimize = bool(self.policy["repeat"]), bool(self.policy.get("minimize"))
        self.pooled = self.policy["policy"] == POOLED
        self.seed, self.holdout, self.rebased = int(self.seed), float(self.holdout), self.basis_number > 1

    def node_id(self, stored: str) -> NodeId:
        return stored if self.text_ids or (number := as_integer(stored)) is None else number


_COLUMNS = ", ".join(each.name for each in fields(Settings)).replace("basis_number", "id")
_SETTINGS = f"SELECT {_COLUMNS} FROM settings, bases ORDER BY id DESC LIMIT 1"


class Cache:
    """What a process keeps of a campaign between calls. All of it can be made again from the ledger, and is
    checked against the ledger in each transaction, since other processes write too."""

    def __init__(self, ledger: Ledger, basis: Basis | None = None) -> None:
        self.ledger, self.basis, self.process = ledger, basis, os.getpid()
        self.lock = threading.RLock()
        """For `values` and `models`. Take it before the ledger's own lock, never after."""
        self.values: tuple[Settings, dict[str, Any]] | None = None
        self.models: Any = None

    @contextmanager
    def begin(self, mode: Mode) -> Iterator["Transaction"]:
        try:
            with nullcontext() if mode == "read" else self.lock, self.ledger.transaction(mode) as db:
                try:
                    policy, *others = db.row(_SETTINGS)
                    settings = Settings(json.loads(policy), *others)
                except (TypeError, ValueError, KeyError) as error:
                    raise self.ledger.damaged("its settings make no sense") from error
                yield Transaction(self, db, settings)
        except (UnicodeDecodeError, zlib.error) as error:
            raise self.ledger.damaged(error) from error


class Transaction:
    """The basis is opened only when it is needed, so that rewards can be taken even where it is missing."""

    def __init__(self, cache: Cache, db: Database, settings: Settings) -> None:
        self.cache, self.ledger, self.db, self.settings = cache, cache.ledger, db, settings

    @cached_property
    def basis(self) -> Basis:
        if (basis := self.cache.basis) is None or basis.fingerprint != self.settings.fingerprint:
            basis = self.cache.basis = self.find_basis()[0]
        return basis

    @cached_property
    def words(self) -> TableWords | None:
        """None for a graph, and where the basis cannot be found."""
        try:
            return TableWords.of(self.basis)
        except InputError:
            return None

    def worded(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """With the settings of their nodes, on a table's basis."""
        return self.words.added(records) if self.words else records

    def adds_up(self) -> bool:
        """Whether a sum of rewards means anything. One of percentages, or of a table's results, does not."""
        return not self.words and "%" not in f"{self.settings.unit}{self.settings.goal}"

    def rows(self, nodes: Sequence[NodeId]) -> NDArray[np.int64]:
        """-1 for a node that has gone from the graph."""
        if self.settings.text_ids or self.settings.rebased:  # an earlier basis may have had text
            return self.basis.graph.find_rows(nodes)
        return self.basis.graph.find_rows(np.fromiter(map(int, nodes), np.int64, len(nodes)))

    def no_such_trial(self, number: int) -> str:
        (last,) = self.db.row("SELECT coalesce(max(id), 0) FROM trials")
        return f"there is no trial {number}: this campaign has {last:,}."

    def has(self, name: str) -> bool:
        """Whether the campaign was given a prior_mean, features, a cost or a history."""
        return bool(self.db.row("SELECT 1 FROM inputs WHERE name = ?", name))

    def input(self, name: str) -> Arrays | None:
        found = self.db.row("SELECT CAST(archive AS BLOB) FROM inputs WHERE name = ?", name)
        try:
            return found and unpack_arrays(found[0])
        except (zipfile.BadZipFile, ValueError, EOFError, RuntimeError) as error:
            raise self.ledger.damaged(f"its {name} has changed") from error

    def basis_places(self) -> list[Path]:
        """Where this host says, or beside that, since another host may rebase. Then as far from the ledger as
        it was, beside the ledger, and just where it was."""
        old, places = Path(os.fsdecode(self.settings.absolute_path)), []
        name = PureWindowsPath(old).name  # which splits the paths of any system
        if own := self.ledger.basis:
            places += [own / name] if own.is_dir() else [own.with_name(name), own]
        if path := self.ledger.path:
            relative = os.path.normpath(path.parent / os.fsdecode(self.settings.relative_path))
            places += [Path(relative), path.with_name(name)]
        return [*places, old]

    def find_basis(self) -> tuple[Basis, Path]:
        places, problems = self.basis_places(), []
        for place in filter(os.path.lexists, dict.fromkeys(places)):
            try:
                return self._load_basis(place), place
            except InputError as error:
                problems.append(error)
        raise next(iter(problems), None) or InputError(
            f"cannot find this campaign's basis {places[0]}. Put it back, say where this host "
            "keeps it with `basis=`, or record its new place with `campaign rebase`."
        )

    def use_own_basis(self, place: PathLike) -> None:
        """Check the file or folder in which this host keeps the basis, and look there from now on."""
        self.ledger.basis = own = Path(basis_path(place)).absolute()
        self.cache.basis = self._load_basis(self.basis_places()[0] if own.is_dir() else own)

    def _load_basis(self, place: Path) -> Basis:
        basis, ours = Basis.load(place), self.settings.fingerprint
        if basis.fingerprint != ours:
            raise InputError(
                f"{place} is a different basis from this campaign's (fingerprint {basis.fingerprint[:12]}, "
                f"not {ours[:12]}). Give the one in use with `basis=`, put it back, or move to this one with "
                "`campaign rebase`."
            )
        return basis

    def check_output(self, path: PathLike) -> None:
        """Refuse a destination that cannot work, or that is the ledger or its basis."""
        refuse_addresses(path)
        check_writable(path)
        ours = filter(None, (self.ledger.path, *self.basis_places()))
        if os.path.exists(path) and any(own.exists() and own.samefile(path) for own in ours):
            raise InputError(f"writing {path} would destroy this campaign or its basis. Choose another name.")
