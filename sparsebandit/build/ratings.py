"""A table of users' ratings of items."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import checks, progress
from sparsebandit.build import log_columns
from sparsebandit.errors import InputError
from sparsebandit.formats import Table, read_table
from sparsebandit.formats.graphs.edge_columns import with_unusual_header
from sparsebandit.formats.tables.roles import DATE, Roles
from sparsebandit.formats.tables.spellings import check_ids, respelled
from sparsebandit.output import PathLike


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
        from sparsebandit.build.columns.quantities import seconds_since_1970

        table, column = self.table, self.time
        table.require(column, "Fill it in, or remove the row.")
        if DATE.fullmatch(table.cell(0, column)):
            days = table.strings(column).combine_chunks()
        elif ((values := table.numbers(column)) >= 19000101).all() and values.max() <= 21001231:
            days = pc.replace_substring_regex(
                pa.array(values.astype(int).astype(str)), "(....)(..)", r"\1-\2-"
            )
        else:
            return values / next((unit for unit in (1e9, 1e6, 1e3) if values.min() > 1e8 * unit), 1)
        encoded = days.dictionary_encode()
        if (seconds := seconds_since_1970(encoded.dictionary)) is None:
            raise InputError(
                f"{table.name}: cannot read {table.label(column)}. Write its dates like 2025-03-31."
            )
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
        (users, rows), (items, columns) = factorize(table.ids(self.user)), factorize(table.ids(self.item))
        keys, order = rows * len(items) + columns, np.arange(len(values))[::-1]
        pairs, latest = np.unique(keys[order], return_index=True)
        if len(pairs) < len(keys) and np.ptp(values) and (times := self.times) is not None:
            order = np.argsort(times, kind="stable")[::-1]
            latest = np.unique(keys[order], return_index=True)[1]
        entries = values[order[latest]], np.divmod(pairs, len(items))
        matrix = sparse.csr_array(entries, (len(users), len(items)))
        names = tuple(table.columns[c] for c in (self.user, self.item, self.rating) if c is not None)
        return Ratings(users, items, matrix, names, len(values) - len(pairs))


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
    return read_log(path, clicks=True, **columns, **table_options).ratings()


def read_log(
    source: PathLike | Any,
    *,
    clicks: bool = True,
    user_column: str | int | None = None,
    item_column: str | int | None = None,
    rating_column: str | int | None = None,
    time_column: str | int | None = None,
    **table_options: Any,
) -> Log:
    """With `clicks`, the table may lack a column of ratings, and each is then 1."""
    chosen = {"user": user_column, "item": item_column, "rating": rating_column, "time": time_column}
    names = [name for name in chosen.values() if isinstance(name, str) and not name.isdigit()]
    table = read_table(source, expect=names, usual=log_columns.USUAL, **table_options)
    if not table.has_header and table_options.get("header") is None:
        table = with_unusual_header(table)
    roles = Roles(table, ("user", "item", "reward", "time"))
    for role, choice in chosen.items():
        roles.declare("reward" if role == "rating" else role, choice, f"`{role}_column=`")
    log_columns.assign_roles(roles)
    user, item = roles.take("user") or 0, roles.take("item") or 0
    rating, time, count = map(roles.take, ("reward", "time", "count"))
    table = respelled(table, (user, item))
    for column in (user, item):
        if len(table) and table.integers(column) is None:
            table.require_ids(column)
            check_ids(table, [column], np.asarray(pc.unique(table.strings(column)), dtype=object))
    values = np.ones(len(table)) if rating is None else table.numbers(rating)
    if rating is None or (clicks and not roles.is_named(rating, "rating") and (values == 1).all()):
        if not clicks:
            raise InputError(
                f"{table.name} has no ratings. {table.listing()} Choose them with `rating_column=`."
            )
        log = Log(table, user, item, None, values, time)
        if count is None or not (none := table.numbers(count, blank=True) <= 0).any():
            return log
        progress.caution(
            f"{table.name}: left out the rows in which {table.label(count)} counts none ({none.sum():,})."
        )
        return log.select(~none)
    if (too_large := np.abs(values) > checks.LARGEST_REWARD).any():
        raise table.error(int(too_large.argmax()), f"a rating must lie within ±{checks.LARGEST_REWARD:g}.")
    return Log(table, user, item, rating, values, time)


def check_ratings(ratings: object) -> None:
    if not isinstance(ratings, Ratings):
        raise InputError(f"expected Ratings, not a {type(ratings).__name__}. Call read_ratings(path) first.")


def factorize(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct ids in order, and each id's position among them."""
    if ids.dtype != object:
        return np.unique(ids, return_inverse=True)
    encoded = pa.array(ids, pa.string()).dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return np.asarray(encoded.dictionary.take(order), dtype=object), np.argsort(order)[
        encoded.indices.to_numpy()
    ]
