"""A log of users' ratings or clicks, with the evidence for the roles of its columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import checks, progress
from sparsebandit.build.columns.cells import seconds_since_1970
from sparsebandit.errors import InputError
from sparsebandit.graph.edge_table import with_unusual_header
from sparsebandit.ids import number_ids
from sparsebandit.output import PathLike
from sparsebandit.tables.reader import read_table
from sparsebandit.tables.roles import DATE, Roles, check_ids, listed, respelled
from sparsebandit.tables.table import Table

_CLICK = (
    "(?i)^(?:$|(?:page|item|product)?.?(?:view|click|cart|add|buy|purchase|order|transaction|checkout|pv|fav|like"
    "|play|watch|read|listen|visit|open|save|share|wish|download|follow|comment|paid|complete|deliver|ship))"
)


@dataclass(frozen=True, eq=False)
class Ratings:
    """What `read_ratings` returns. `users` and `items` are sorted ids: the rows and columns of `matrix`."""

    users: NDArray[Any]
    items: NDArray[Any]
    matrix: sparse.csr_array
    """(users, items), with a stored entry for each rating, 0 included."""
    columns: tuple[str, ...] = ()
    """The names of the user, item and any rating column in the file."""
    replaced: int = 0
    """Ratings dropped for a later line with the same user and item."""

    def __repr__(self) -> str:
        return f"<Ratings: {self.matrix.nnz:,} by {len(self.users):,} users of {len(self.items):,} items>"

    @property
    def are_clicks(self) -> bool:
        return len(self.columns) == 2

    def filter_items(self, min_ratings: int) -> "Ratings":
        """Only the items with at least `min_ratings` ratings, and the users who rated one of them."""
        counts = np.bincount(self.matrix.indices, minlength=len(self.items))
        items = np.flatnonzero(counts >= checks.whole_number("min_ratings", min_ratings, 1))
        if len(items) < 2:
            raise InputError(
                f"a graph needs two items, and {len(items)} have at least {min_ratings:,} ratings "
                f"(the most is {counts.max():,}). Lower `min_ratings=`, or give more ratings."
            )
        matrix = self.matrix[:, items]
        users = np.flatnonzero(np.diff(matrix.indptr))
        return Ratings(self.users[users], self.items[items], matrix[users])


class Log(NamedTuple):
    """A table with the positions of its user, item and rating columns, and its checked ratings."""

    table: Table
    user: int
    item: int
    rating: int | None
    values: NDArray[np.float64]
    time: int | None = None

    @property
    def times(self) -> NDArray[np.float64] | None:
        """Seconds since 1970 where the cells are dates or Unix times, and else the numbers as they are."""
        if self.time is None or not len(self.table):
            return None
        table, column = self.table, self.time
        table.require(column)
        if DATE.fullmatch(table.cell(0, column)):
            days = table.strings(column).combine_chunks()
        elif ((values := table.numbers(column)) >= 19000101).all() and values.max() <= 21001231:
            days = pc.replace_substring_regex(values.astype(int).astype(str), "(....)(..)", r"\1-\2-")
        else:
            return values / next((unit for unit in (1e9, 1e6, 1e3) if values.min() > 1e8 * unit), 1)
        encoded = days.dictionary_encode()
        if (seconds := seconds_since_1970(encoded.dictionary)) is None:
            raise InputError(f"{table.name}: cannot read {table.label(column)}. Write dates like 2025-03-31.")
        return seconds[encoded.indices.to_numpy()]

    @property
    def unused(self) -> list[str]:
        """The names of the columns that have no role."""
        used = (self.user, self.item, self.rating, self.time)
        return [name for column, name in enumerate(self.table.columns) if name and column not in used]

    def select(self, keep: NDArray[np.bool_]) -> "Log":
        return self._replace(table=self.table.select(keep), values=self.values[keep])

    def ratings(self) -> Ratings:
        """The latest of a repeated pair counts: by its time, or else by its line."""
        table, values = self.table, self.values
        if len(table) == 0:
            raise InputError(f"{table.name} holds no ratings. Give lines of user, item and rating.")
        (users, (rows,)), (items, (columns,)) = table.numbered([self.user]), table.numbered([self.item])
        matrix = sparse.csr_array((values, (rows, columns)), (len(users), len(items)))  # repeats are summed
        if not np.ptp(values):
            matrix.data[:] = values[0]
        elif matrix.nnz < len(values):
            order = np.argsort(table.lines if (times := self.times) is None else times, kind="stable")[::-1]
            pairs = rows.astype(np.int64) * len(items) + columns
            matrix.data = values[order[np.unique(pairs[order], return_index=True)[1]]]
        names = tuple(table.columns[c] for c in (self.user, self.item, self.rating) if c is not None)
        return Ratings(users, items, matrix, names, len(values) - matrix.nnz)


def read_ratings(
    path: PathLike | Any,
    *,
    user_column: str | int | None = None,
    item_column: str | int | None = None,
    rating_column: str | int | None = None,
    **table_options: Any,
) -> Ratings:
    """Read rows of user, item and rating from a frame or a file, such as MovieLens's CSV, tab and `::` files.

    Columns are found by their usual names, or without a header taken in that order. `user_column`,
    `item_column` and `rating_column` choose them by name, or by number from 1, and `roles` may set one
    aside as a "note". The latest of a repeated pair counts. A blank cell, a rating that is no finite number,
    or a column that may or may not hold ratings raises an `InputError`.

    A log without ratings lists clicks, and each row has the rating 1. Times, counts, prices, event names and
    further ids are no ratings.

    ```python
    graph = sb.item_graph(sb.read_ratings("ratings.csv"), min_ratings=5)
    ```
    """
    columns = {"user_column": user_column, "item_column": item_column, "rating_column": rating_column}
    return read_log(path, **columns, **table_options).ratings()


def read_log(source: Any, **table_options: Any) -> Log:
    """As `read_ratings`, with a `time_column` too. If the table lacks a column of ratings, each is 1."""
    chosen = {role: table_options.pop(f"{role}_column", None) for role in ("user", "item", "rating", "time")}
    names = [name for name in chosen.values() if isinstance(name, str) and not name.isdigit()]
    table = read_table(source, expect=names, usual=("user", "item", "rating", "identifier"), **table_options)
    if not table.has_header and table_options.get("header") is None:
        table = with_unusual_header(table)
    roles = Roles(table, ("user", "item", "reward", "time"))
    for role, choice in chosen.items():
        roles.declare("reward" if role == "rating" else role, choice, f"`{role}_column=`")
    _assign_roles(roles)
    user, item = roles.take("user") or 0, roles.take("item") or 0
    rating, time, count = map(roles.take, ("reward", "time", "count"))
    table = respelled(table, (user, item))
    for column in (user, item):
        table.require_ids(column)
        if len(table) and table.integers(column) is None:
            check_ids(table, [column], np.asarray(pc.unique(table.strings(column)), dtype=object))
    values = np.ones(len(table)) if rating is None else table.amounts(rating)
    if rating is None or (not roles.is_named(rating, "rating") and (values == 1).all()):
        log = Log(table, user, item, None, values, time)
        if count is None or not (none := table.numbers(count, blank=True) <= 0).any():
            return log
        said = f"left out the rows in which {table.label(count)} counts none ({none.sum():,})."
        progress.caution(f"{table.name}: {said}")
        return log.select(~none)
    largest = checks.LARGEST_REWARD
    table.refuse(np.abs(values) > largest, f"a rating must lie within ±{largest:g}.")
    return Log(table, user, item, rating, values, time)


def factorize(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct ids in order, and each id's position among them."""
    distinct, (rows,) = number_ids([ids]) if len(ids) else (ids, [np.empty(0, np.int32)])
    return distinct, rows.astype(np.int64)


def _assign_roles(roles: Roles) -> None:
    table = roles.table
    for role, tiers in (("user", ("user", "person")), ("item", ("item", "thing"))):
        named = [roles.named(tier) for tier in tiers]
        ids = [[column for column in tier if roles.is_named(column, "identifier")] for tier in named]
        roles.take(role, ids[0], named[0], ids[1], named[1], argument=f"{role}_column")
    wanted = [role for role in ("user", "item") if not roles.of(role)]
    if not wanted or roles.named("made up") == roles.free:
        found = [column for column in roles.free if table.columns[column]][: len(wanted)]
    else:
        found = roles.id_columns(len(wanted))
    if len(found) != len(wanted):
        raise InputError(
            f"{table.name}: cannot tell which column holds the {listed(wanted, 'and which the')}. "
            f"{table.listing()} Pass {listed(f'`{role}_column=`' for role in wanted)}."
        )
    if len(wanted) == 2 and not roles.is_named(found[0], "made up"):
        one, other = (f"`user_column={table.choice(column)!r}`" for column in found)
        raise InputError(f"{table.name}: cannot tell the users from the items. Pass {one} or {other}.")
    roles.given |= zip(found, wanted, strict=True)
    (user,), (item,) = roles.of("user")[:1], roles.of("item")[:1]
    times, plain = list(filter(roles.holds_times, roles.free)), roles.named("moment")
    roles.take("time", [column for column in times if column in plain][:1], times[:1], plain[:1])
    numeric = [c for c in roles.free if c not in times and table.is_numeric(c, or_truth=True)]
    varied = [column for column in numeric if len(pc.unique(table.cells[column][:20_000])) > 1]
    unknown = [column for column in varied if not roles.is_bookkeeping(column)]
    unknown = [c for c in unknown if not (roles.is_named(c, "tally") or _describes(table, c, user))]
    feedback = [column for column in numeric if roles.is_named(column, "feedback")]
    # Clicks are a count, unless the log also lists what was shown in vain.
    feedback += [c for c in numeric if table.columns[c].lower() == "clicks" and "0" in table.text(c)]
    third = [c for c in unknown[:1] if roles.is_named(c, "made up") and _is_like_ratings(table.numbers(c))]
    third = [c for c in third if not (_describes(table, c, item) and len(pc.unique(table.cells[c])) > 10)]
    if roles.take("reward", roles.named("rating"), feedback, third, argument="rating_column") is None:
        _check_clicks(roles, unknown, [c for c in roles.named("deed", "feedback") if c not in numeric])
        roles.take("count", [column for column in numeric if roles.is_named(column, "count")][:1])


def _describes(table: Table, column: int, key: int) -> bool:
    """Whether a column is the same in all rows of each user or item, as an age or a price is."""
    keys, cells = (table.cells[c][:20_000].to_pylist() for c in (key, column))
    return len(set(zip(keys, cells, strict=True))) == len(set(keys)) <= len(keys) / 2


def _is_like_ratings(values: NDArray[np.float64]) -> bool:
    """Unlike counts, they lie on a short scale, whose lowest step is seldom the most common."""
    return bool(values.max() <= 100 and not (values.min() == 1 == np.median(values) and len(values) > 20))


def _check_clicks(roles: Roles, unknown: list[int], events: list[int]) -> None:
    table = roles.table
    if unknown:
        notes = {table.choice(column): "note" for column in unknown}
        raise InputError(
            f"{table.name}: {table.label(unknown[0])} may hold ratings. If so, pass "
            f"`rating_column={table.choice(unknown[0])!r}`. If each row is a click, pass `roles={notes}`."
        )
    for column in events:
        others = ~np.asarray(pc.match_substring_regex(table.strings(column), _CLICK))
        if not _describes(table, column, roles.of("item")[0]):
            remedy = f"If it is a click, pass {roles.option(column, 'note')}."
            table.refuse(others, f"may be no click. Remove such rows, or add rewards. {remedy}", column)
