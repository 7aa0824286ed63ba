"""A campaign's recorded settings, and the way from the ledger to its basis."""

import json
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from sparsebandit.campaign.store import Database, Ledger, refuse_addresses
from sparsebandit.campaign.store.schema import plain_node
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import NodeId
from sparsebandit.output import PathLike, check_writable
from sparsebandit.spectrum import Basis

POOLED = "pooled"
"""The policy's name where users learn from each other."""


@dataclass(frozen=True)
class Settings:
    policy: dict[str, Any]
    seed: int
    holdout: float
    created_at: str
    basis_number: int
    fingerprint: str
    basis_paths: tuple[Path, ...]
    """Where the basis may be, the likeliest place first."""
    nodes: int
    text_ids: int
    half_life_seconds: float | None
    edit_stamp: int
    goal: str | None
    unit: str | None = field(compare=False)
    pool_rewards: int = field(compare=False)
    """These two change with rewards, which models catch up on."""

    @property
    def repeat(self) -> bool:
        return bool(self.policy["repeat"])

    @property
    def minimize(self) -> bool:
        return bool(self.policy.get("minimize"))

    @property
    def pooled(self) -> bool:
        return bool(self.policy["policy"] == POOLED)

    def adds_up(self, basis: Basis | None) -> bool:
        """Whether a sum of rewards means anything. One of percentages, or of a table's results, does not."""
        is_table = basis is not None and basis.features is not None and basis.features.settings is not None
        return not is_table and "%" not in f"{self.unit}{self.goal}"

    def node_id(self, stored: str) -> NodeId:
        return stored if self.text_ids else plain_node(stored)


def read_settings(ledger: Ledger, db: Database) -> Settings:
    try:
        text, seed, holdout, created, relative, absolute, number, fingerprint, *rest = db.execute(
            "SELECT policy, seed, holdout, created_at, relative_path, absolute_path, id, fingerprint, nodes, "
            "text_ids, half_life_seconds, edit_stamp, goal, unit, pool_rewards "
            "FROM settings, bases ORDER BY id DESC LIMIT 1"
        ).fetchone()
        stored = json.loads(text)
        policy = {name: stored[name] for name in ("policy", "model", "exploration", "repeat")} | stored
        paths = _basis_paths(ledger.path, ledger.basis, relative, absolute)
        return Settings(policy, int(seed), float(holdout), created, number, fingerprint, paths, *rest)
    except (TypeError, ValueError, KeyError) as error:
        raise ledger.damaged("its settings make no sense") from error


@lru_cache(maxsize=64)
def _basis_paths(ledger: Path | None, own: Path | None, relative: bytes, absolute: bytes) -> tuple[Path, ...]:
    """Where this host says, or beside that, since another host may rebase. Then as far from the ledger as it
    was, beside the ledger, and just where it was."""
    old = Path(os.fsdecode(absolute))
    name, places = PureWindowsPath(old).name, []  # which splits the paths of any system
    if own is not None:
        places += [own / name] if own.is_dir() else [own.with_name(name), own]
    if ledger is not None:
        places += [Path(os.path.normpath(ledger.parent / os.fsdecode(relative))), ledger.parent / name]
    return *places, old


def checked_basis(settings: Settings, place: Path) -> Basis:
    if (basis := Basis.load(place)).fingerprint != settings.fingerprint:
        raise InputError(
            f"{place} is a different basis from this campaign's (fingerprint {basis.fingerprint[:12]}, not "
            f"{settings.fingerprint[:12]}). Give the one in use with `basis=`, put it back, or move to this "
            "one with `campaign rebase`."
        )
    return basis


def find_basis(settings: Settings) -> tuple[Basis, Path]:
    problems = []
    for place in filter(os.path.lexists, dict.fromkeys(settings.basis_paths)):
        try:
            return checked_basis(settings, place), place
        except InputError as error:
            problems.append(error)
    raise next(iter(problems), None) or InputError(
        f"cannot find this campaign's basis {settings.basis_paths[0]}. Put it back, say where this host "
        "keeps it with `basis=`, or record its new place with `campaign rebase`."
    )


def use_own_basis(ledger: Ledger, settings: Settings, place: PathLike) -> Basis:
    """Check the file or folder in which this host keeps the basis, and look there from now on."""
    ledger.basis = own = Path(basis_path(place)).absolute()
    current = own / PureWindowsPath(settings.basis_paths[-1]).name if own.is_dir() else own
    return checked_basis(settings, current)


def check_output(ledger: Ledger, path: PathLike) -> None:
    """Refuse a destination that cannot work, or that is the ledger or its basis."""
    refuse_addresses(path)
    check_writable(path)
    with ledger.reading() as db:
        ours = filter(None, (ledger.path, *read_settings(ledger, db).basis_paths))
    if os.path.exists(path) and any(own.exists() and own.samefile(path) for own in ours):
        raise InputError(f"writing {path} would destroy this campaign or its basis. Choose another name.")


def basis_path(path: PathLike) -> PathLike:
    refuse_addresses(path)
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"a campaign needs the path of a saved basis, not a {type(path).__name__}, since it must "
            "find the basis again. Call basis.save(path) first."
        )
    return path


def record_basis(ledger: Ledger, db: Database, basis: Basis, path: PathLike) -> None:
    """Make `basis` the one in use."""
    facts = {"fingerprint": basis.fingerprint, "nodes": basis.n_nodes, "since": db.timestamp()}
    db.insert("bases", **facts, text_ids=int(basis.ids.dtype == object), **_place(ledger, path))


def record_place(ledger: Ledger, db: Database, path: PathLike) -> None:
    """Of the basis in use."""
    statement = "UPDATE bases SET relative_path = ?, absolute_path = ? WHERE id = (SELECT max(id) FROM bases)"
    db.write(statement, tuple(_place(ledger, path).values()))


def _place(ledger: Ledger, path: PathLike) -> dict[str, bytes]:
    # The folder is resolved, as the ledger's is. The file is not: a link beside the ledger moves with it.
    relative = absolute = Path(path).parent.resolve() / Path(path).name
    if ledger.path is not None and absolute.drive == ledger.path.drive:
        relative = Path(os.path.relpath(absolute, ledger.path.parent))
    return {"relative_path": os.fsencode(relative.as_posix()), "absolute_path": os.fsencode(absolute)}
