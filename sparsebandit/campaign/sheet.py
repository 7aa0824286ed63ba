"""What is told, from a file, a frame or Python's lists, as rows that an error can name."""

import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsebandit import checks, formats, progress
from sparsebandit.campaign.records import FAILED, or_blank
from sparsebandit.campaign.transaction import Cache, refuse_addresses
from sparsebandit.campaign.wording import EXPORT_COLUMNS, may_have_become
from sparsebandit.checks import LARGEST_REWARD
from sparsebandit.errors import InputError
from sparsebandit.ids import id_text, is_missing
from sparsebandit.output import PathLike

if TYPE_CHECKING:
    from sparsebandit.formats import Table

_REWARD_WORD = re.compile(r"\breward\b", re.IGNORECASE)
_COLUMNS = ("trial", "user", "node", "reward")
_LIKE_USER = ("users", "user id", "user name", "username", "uid", "customer", "customer id")
_FATES = ("recorded", "corrected", "unchanged", "blank", "failed", "unknown")
_COUNTS = (*_FATES, "unchanged_by_node", "new_users")
_EVER_TOLD = (  # a null result is a failure
    "trials JOIN (SELECT id AS trial, reward AS result FROM trials WHERE told IS NOT NULL UNION ALL SELECT "
    "trial, old_reward FROM corrections UNION ALL SELECT trial, reward FROM events) AS results ON trial = id"
)


@dataclass(slots=True)
class Entry:
    position: int
    trial: int | None
    user: str
    """Empty where none is given, like `node`."""
    node: str
    reward: float | None
    others: dict[str, str]
    """The row's other cells that are filled in: a table's settings, and notes."""


def _row_error(position: int, problem: str) -> InputError:
    return InputError(f"rows[{position}]: {problem}")


@dataclass
class Sheet:
    """The rows of one `tell`, its arguments, and how many rows had each fate."""

    user: str
    key: str | None
    correct: bool
    ignore_unknown: bool
    goal: str | None
    """Another name for the column of rewards."""
    entries: list[Entry] = field(default_factory=list)
    error_at: Callable[[int, str], InputError] = _row_error
    hits: bool = False
    """Whether it was a bare list of nodes."""
    unit: str = ""
    in_words: bool = False
    """Whether some rewards were written as yes or no."""
    file: Path | None = None
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))

    def refusal(self, entry: Entry, problem: str) -> InputError:
        return self.error_at(entry.position, problem)

    def add(self, trial: float, user: str, node: str, reward: float, others: dict[str, str]) -> None:
        """NaN stands for a blank number."""
        try:
            if trial == trial and not (1 <= trial < 2**53 and trial == int(trial)):
                raise InputError(f"{trial:g} is not a trial number. Keep the numbers that `ask` wrote.")
            if abs(reward) > LARGEST_REWARD and reward != FAILED:
                raise InputError(f"a reward must be finite and within ±{LARGEST_REWARD:g}. Correct it.")
            user = user and checks.checked_name("user", user)
        except InputError as error:
            raise self.error_at(len(self.entries), str(error)) from None
        number = int(trial) if trial == trial else None
        self.entries.append(Entry(len(self.entries), number, user, node, or_blank(reward), others))


def same_reward(one: Any, other: Any) -> bool:
    return math.isclose(one, other, rel_tol=1e-14)  # a spreadsheet keeps 15 digits


def _kept_as(name: str, is_export: bool) -> str | None:
    """The name under which `export` shows a column that was told, or None for one that we wrote."""
    if name.lower() not in EXPORT_COLUMNS:
        return name
    return None if is_export or name.lower() in (*_COLUMNS, "mean", "sd") else f"told_{name}"


def read_rows(sheet: Sheet, rows: Any, reading: Mapping[str, Any], cache: Cache) -> None:
    refuse_addresses(rows)
    is_file, goal = isinstance(rows, str | os.PathLike), sheet.goal
    if not is_file and (isinstance(rows, list | tuple) or not formats.is_frame(rows)):
        if unused := reading.keys() - {"roles", "decimal"}:
            raise InputError(f"{', '.join(unused)} can be given only with a file.")
        rows = _listed(rows)
        if rows and not isinstance(rows[0], Mapping):
            return _read_hits(sheet, rows, reading, cache)
        if not reading and all(_is_plain(row, goal) for row in rows):
            return _read_plain(sheet, rows)
    from sparsebandit.tables.source import unpack

    source = unpack(rows) if is_file else rows  # a pipe can be read only once
    options = {"expect": ("trial", "node", "reward", goal or "reward"), **reading}
    table: Table | None = None
    with suppress(InputError):  # it is read again below
        table = formats.read_table(source, blanks=False, **options)  # the ids in a list may hold spaces
    if table is not None and _is_list(table):
        return _read_hits(sheet, source, reading, cache)
    if table is None or table.find("reward", goal or "reward") is None:
        table = formats.read_table(source, **options)
    sheet.file = Path(rows) if is_file and os.path.isfile(rows) else None
    sheet.error_at = _row_error if isinstance(rows, list) else table.error
    return _read_table(sheet, table)


def _is_list(table: "Table") -> bool:
    """One column, unless that is a sheet's, or all of a sheet's columns in one cell."""
    if len(table.columns) != 1:
        return False
    first = [table.columns[0] if table.has_header else "", *table.head().text(0)[:5]]
    return not any(text.lower() in ("trial", "user") or _REWARD_WORD.search(text) for text in first)


def _read_hits(sheet: Sheet, source: Any, reading: Mapping[str, Any], cache: Cache) -> None:
    with cache.begin("read") as tx:
        graph, sheet.hits = tx.basis.graph, True
    if tx.settings.minimize:
        raise InputError(
            "a bare list of nodes gives each the reward 1, but in this campaign lower is better. "
            "Add a reward column."
        )
    for node in formats.read_hits(source, graph, sheet.ignore_unknown, **reading).tolist():
        sheet.add(math.nan, "", str(node), 1.0, {})


def _find_columns(table: "Table", goal: str | None) -> list[Any]:
    """Those of the trial, user, node and reward: as declared, or else by their names."""
    from sparsebandit.tables.roles import Roles

    roles = Roles(table, _COLUMNS)

    def free(name: str | None) -> int | None:
        return column if name and (column := table.find(name)) in roles.free else None

    trial, user, node, reward = (next(iter(roles.of(role)), free(role)) for role in _COLUMNS)
    if free(goal) is not None and (reward is None or table.blank(reward).all()):
        reward = free(goal)
    if reward is None or (trial is None and node is None and goal is None):
        found, name = table.listing() if table.has_header else "It has no header.", goal or "reward"
        raise InputError(
            f"{table.name} needs the columns trial and {name}, or node and {name}. {found} Name them so in "
            "its first line, or with `roles={'COLUMN': 'reward'}`. If a spreadsheet put each row in one "
            "cell, split the cells at their commas."
        )
    for other in roles.named("result") if table.blank(reward).all() else ():
        if other != reward and not table.blank(other).all():
            evidence = f"is filled in, and {table.label(reward)} is not"
            raise roles.doubt(other, evidence, reward="it holds the rewards", note="it does not")
    by_node = trial is None or table.blank(trial).any()
    if by_node and user is None and (like := table.find(*_LIKE_USER)) in roles.free:
        own, note = "each has rewards of their own", "all the rewards are to count as one user's"
        raise roles.doubt(like or 0, "looks like the users", user=own, note=note)
    return [trial, user, node, reward]


def _read_table(sheet: Sheet, table: "Table") -> None:
    from sparsebandit.tables.table import State, read_results

    trial, user, node, reward = ours = _find_columns(table, sheet.goal)
    results = read_results(table, reward)
    others: list[dict[str, str]] = [{} for _ in range(len(table))]
    is_export = "asked_at" in table.columns
    for column, title in enumerate(table.columns):
        nameless = "" if column < table.facts.get("index_columns", 0) else table.label(column)
        if column not in ours and (name := _kept_as(title or nameless, is_export)):
            name += f" ({column + 1})" * (title in table.columns[:column] and bool(title))
            for cells, text in zip(others, table.text(column), strict=True):
                cells.update({name: text} if text else {})
    for row in np.flatnonzero(np.isin(results.states, (State.BELOW, State.ABOVE))).tolist():
        others[row]["told_reward"] = table.cell(row, reward)  # the reward is the bound
    sheet.unit, sheet.in_words = results.unit, results.in_words
    trials = [math.nan] * len(table) if trial is None else table.numbers(trial, blank=True).tolist()
    users, nodes = ([""] * len(table) if column is None else table.text(column) for column in (user, node))
    rewards = np.where(results.states == State.FAILED, FAILED, results.values).tolist()
    for given in zip(trials, users, nodes, rewards, others, strict=True):
        sheet.add(*given)


def _number(position: int, name: str, value: Any) -> float:
    # Outside a frame, NaN is refused and not taken for a blank: it is more often a failed computation.
    if not abs(number := checks.as_float(value)) <= LARGEST_REWARD and value is not None:
        raise _row_error(position, f"{name} must be a finite number, or None for a blank, not {value!r}.")
    return number


def _text(value: Any) -> str:
    spell = id_text if isinstance(value, float | np.floating) else str  # 7.0 is 7
    return "" if is_missing(value) else spell(value)


def _listed(rows: Any) -> list[Any]:
    """All ids, or all mappings."""
    example = '{"trial": 1, "reward": 0.5} or {"node": 7, "reward": 0.5}'
    if not isinstance(rows, Iterable) or isinstance(rows, Mapping):
        raise InputError(f"expected a file, a frame, or a list of rows such as {example}.")
    rows = list(rows)
    if not all(isinstance(row, str | int | np.integer) and not isinstance(row, bool) for row in rows):
        for position, row in enumerate(rows):
            if not isinstance(row, Mapping) or ("reward" in rows[0] and "reward" not in row):
                raise _row_error(position, f"expected a row such as {example}, not {row!r}.")
    return list(rows)


def _is_plain(row: Mapping[str, Any], goal: str | None) -> bool:
    """Whether a row can do without the reader of tables, which would cost a request more than its commit."""
    if "reward" not in row or goal in row or ("trial" not in row and row.keys() - _COLUMNS):
        return False
    return not any(isinstance(row.get(name), str) for name in ("trial", "reward"))


def _read_plain(sheet: Sheet, rows: list[Mapping[str, Any]]) -> None:
    for position, row in enumerate(rows):
        trial, reward = (_number(position, name, row.get(name)) for name in ("trial", "reward"))
        kept = ((_kept_as(str(name), "asked_at" in row), value) for name, value in row.items())
        others = {name: text for name, value in kept if name and (text := _text(value))}
        sheet.add(trial, _text(row.get("user")), _text(row.get("node")), reward, others)


def refuse_untold(cache: Cache, path: PathLike, goal: str | None) -> None:
    """A file may be replaced only if the ledger has each of its results, be it as one since corrected."""
    sheet, names = Sheet("", None, False, False, goal), ("trial", "reward", goal or "reward")
    advice = "Writing it would lose results. `tell` it first, or choose another name."
    try:
        with warnings.catch_warnings(action="ignore"), progress.shown(False):
            table = formats.read_table(path, expect=names)
            if table.find(*names) is not None or "trial," in table.columns[0]:
                _read_table(sheet, table)
    except InputError as error:  # we write no sheet that cannot be read, so someone has worked on it
        raise InputError(f"{path} may have been filled in. {advice} {error}") from error
    filled, known = (
        [entry for entry in sheet.entries if entry.reward is not None],
        defaultdict[Any, Any](list),
    )
    trials, nodes = {e.trial for e in filled if e.trial}, {e.node for e in filled if not e.trial}
    with cache.begin("read") as tx:
        for column, listed, kind in (("trial", trials, "TRUE"), ("node", nodes, "by_node = 1")):
            query = f"SELECT {column}, node, result FROM {_EVER_TOLD} WHERE {kind} AND {column} IN (...)"
            for key, node, reward in tx.db.among(query, listed):
                known[key].append((node, FAILED if reward is None else reward))
    for entry in filled:
        told = known[entry.trial or entry.node]
        if not any(same_reward(old, entry.reward) and may_have_become(n, entry.node or n) for n, old in told):
            raise table.error(entry.position, f"this result is not in the ledger. {advice}")
