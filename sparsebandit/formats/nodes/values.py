"""What a table says about nodes: a list of them, numbers for each, or their rewards."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any, SupportsFloat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.nodes import joining
from sparsebandit.formats.nodes.joining import Column, could_be_ids, find_id_column, join, open_table
from sparsebandit.graph import Graph
from sparsebandit.ids import examples
from sparsebandit.progress import caution
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import CODES, MISSING, TRUTHS
from sparsebandit.tables.reader import TableLike
from sparsebandit.tables.roles import Roles, is_named
from sparsebandit.tables.table import State, Table, read_results

Rows = NDArray[np.int64]
_FLAGS = {"", "0", "1", "0.0", "1.0", *TRUTHS}


def _by_node(table: Table, graph: Graph, rows: Rows, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Values of shape (rows, f) in the graph's order, with NaN for a node that has none."""
    firsts = joining.first_rows(
        table, graph, rows, lambda some, others: (values[some] != values[others]).any(axis=1)
    )
    return np.vstack([values, np.full(values.shape[1], np.nan)]).take(firsts, axis=0)


def _check_complete(table: Table, graph: Graph, absent: NDArray[np.bool_], what: str, remedy: str) -> None:
    if absent.any():
        problem = f"has no {what} for {absent.sum():,} of the graph's {graph.n_nodes:,} nodes"
        raise InputError(f"{table.name} {problem}: {examples(graph.ids[absent])}. {remedy}")


def read_node_values(
    path: TableLike, graph: Graph, *, id_column: Column = None, ignore_unknown: bool = False, **dialect: Any
) -> tuple[list[str], NDArray[np.float64]]:
    """The names of the numeric columns, and their values, shape (n, f). Each node needs a row."""
    table = open_table(path, graph, [id_column], **dialect)
    ids = find_id_column(table, graph, id_column)
    others = [column for column in Roles(table).free if column != ids and table.columns[column]]
    if not (chosen := [column for column in others if table.is_numeric(column, or_truth=True)]):
        raise InputError(f"{table.name} needs a column of numbers beside the ids. {table.listing()}")
    table, rows = join(table, ids, graph, ignore_unknown)
    values = _by_node(table, graph, rows, np.column_stack([table.amounts(column) for column in chosen]))
    _check_complete(table, graph, np.isnan(values[:, 0]), "row", "Add them.")
    return [table.columns[column] for column in chosen], values


def _refuse_values(table: Table, column: int, graph: Graph) -> None:
    """Refuse a mask or a vector of rewards, whose 0s and 1s would pass for ids.

    Neither is read by position: a 0 may be a miss, or a node that was never tried.
    """
    if len(table) < 3 or not table.is_numeric(column, or_truth=True):
        return
    distinct = pc.unique(table.strings(column))
    if len(table) == graph.n_nodes and (len(distinct) < len(table) or not could_be_ids(table, column)):
        found = f"a value for each of the {graph.n_nodes:,} nodes"
    elif len(distinct) <= 3 and {text.lower() for text in distinct.to_pylist()} <= _FLAGS:
        found = f"{len(table):,} values that are all 0 or 1"
    else:
        return
    example = ", as in graph.ids[mask == 1]" * (table.facts["format"] == "frame")
    raise InputError(
        f"the list of hits in {table.name} has {found}, so it looks like a mask or rewards, not ids. "
        f"List each hit's id once{example}, or give the nodes that were tried beside their rewards."
    )


def listed_ids(
    table: Table, column: int, graph: Graph | None, ignore_unknown: bool, guessed: bool
) -> NDArray[Any]:
    """The column's distinct ids. If the header was `guessed`, it may turn out to be the first of them."""
    ids = table.ids(column) if graph is None else graph.ids[join(table, column, graph, ignore_unknown)[1]]
    first, guessed = table.columns[column], guessed and table.has_header and not table.is_typed
    # A word above numbers passes for a header, but among text ids it may as well be one of them.
    if guessed and not is_named(first, "node", "person", "counter"):
        if graph is None:
            problem = f"{shown(first)} may be a header or an id. Start with the line user."
            raise InputError(f"{table.name}: {problem}")
        if ids.dtype == object and graph.find_rows([first])[0] >= 0:
            ids = np.concatenate([np.array([first], dtype=object), ids])
    return np.array(list(dict.fromkeys(ids.tolist())), dtype=ids.dtype)


def _hit_ids(table: Table, column: int, graph: Graph, ignore_unknown: bool, guessed: bool) -> NDArray[Any]:
    """The column's distinct ids. `guessed` says that the user left the header to be worked out."""
    _refuse_values(table, column, graph)
    ids = listed_ids(table, column, graph, ignore_unknown, guessed)
    in_lines = not table.has_header and len(table) > 1 and table.line(0) != table.line(1)
    if guessed and in_lines and table.cell(0, column) == "0" == str(ids[0]):
        caution(
            f"{table.name}: the 0 on {table.place(0)} counts as a hit, but it may be the header that pandas "
            "writes. Start the list with the header node to settle it."
        )
    return ids


def read_nodes(
    path: TableLike, graph: Graph | None = None, *, id_column: Column = None, **dialect: Any
) -> NDArray[Any]:
    """Distinct ids in the file's order: nodes of the graph or, without one, any ids, such as users'."""
    ignore_unknown = dialect.pop("ignore_unknown", False)
    table = open_table(path, graph, [id_column], is_list=True, **dialect)
    column = find_id_column(table, graph, id_column, is_list=True)
    others = [other for other in Roles(table).free if other != column and table.columns[other]]
    is_flagged = graph is not None and len(others) == 1 and table.is_numeric(others[0], or_truth=True)
    if is_flagged and set(np.unique(table.numbers(others[0], blank=True)).tolist()) == {0, 1}:
        raise InputError(
            f"every node in `only=` may be picked, whatever {table.label(others[0])} says. Keep the rows "
            "that are meant, or remove that column."
        )
    guessed = dialect.get("header") is None and id_column is None
    return listed_ids(table, column, graph, ignore_unknown, guessed)


def read_hits(path: TableLike, graph: Graph, ignore_unknown: bool = False, **dialect: Any) -> NDArray[Any]:
    """The distinct ids in a file, a frame or a list that holds nothing else."""
    table = open_table(path, graph, [], is_list=True, **dialect)
    column = find_id_column(table, graph, None, is_list=True)
    return _hit_ids(table, column, graph, ignore_unknown, dialect.get("header") is None)


_REWARD_NAMES = ("reward", "rewards", "value", "score", "outcome", "y")


def _named_reward(table: Table) -> int | None:
    roles = Roles(table, ("id", "reward"))
    named = [c for c in roles.named("reward") if key(table.columns[c]) != "y" or table.find("x") is None]
    exact = [column for column in named if key(table.columns[column]).startswith("reward")]
    rivals = [c for c in roles.named("feedback") if c not in named and not roles.is_named(c, "axis")]
    return roles.take("reward", exact, named and named + rivals, argument="reward_column")


def _unnamed_reward(table: Table, ids: int) -> int:
    roles = Roles(table)
    others = [column for column in roles.free if column != ids and not roles.is_named(column, "index")]
    numeric = [column for column in others if table.is_numeric(column, or_truth=True)]
    # A further id, or the date on which a hit was found, is no reward. A count or a duration may be.
    numeric = [c for c in numeric if not roles.is_named(c, "identifier", "event", "counter", "numbering")]
    numeric = [column for column in numeric if not (table.has_header and roles.holds_times(column))]
    labels = [column for column in roles.named("label", "deed") if column not in numeric]
    if len(numeric) == 1 and not any(1 < len(set(table.text(column))) < len(table) for column in labels):
        return numeric[0]
    raise InputError(
        f"{table.name}: cannot tell which column holds the rewards. {table.listing()} "
        "Choose one with `reward_column=`, or make a 0/1 reward from a label with `hit='COLUMN=VALUE'`. "
        "For a list of hits, keep only the column of ids."
    )


def _rewards(table: Table, column: int) -> NDArray[np.float64]:
    results = read_results(table, column, "Correct it, or pass `hit='COLUMN=VALUE'` for labels.")
    problem = "is no reward. Give the number that it is worth, or leave it blank."
    table.refuse(results.states > State.MEASURED, problem, column)
    return results.values


def _hits(table: Table, column: int, wanted: str) -> NDArray[np.float64]:
    """1 for the wanted label, whatever its case and spaces, and 0 elsewhere. 1, 1.0 and true are alike."""

    def plain(label: str) -> str:
        label = unicodedata.normalize("NFKC", label).strip().casefold()
        label = re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])", "", label)
        whole, point, zeros = {"true": "1", "false": "0"}.get(label, label).rpartition(".")
        return whole if whole.lstrip("-").isdigit() and not zeros.strip("0") else whole + point + zeros

    labels = table.text(column)
    counts = Counter(labels)
    matching = {label for label in counts if plain(label) == plain(wanted)}
    if not matching:
        commonest = ", ".join(shown(label) for label, _ in counts.most_common(8))
        problem = f"no row has {shown(wanted)} in {table.label(column)}."
        raise InputError(f"{table.name}: {problem} Give `hit=` one of its values, such as {commonest}.")
    unknown = table.blank(column) | np.isin(labels, sorted(MISSING - CODES - matching))
    return np.where(unknown, np.nan, [label in matching for label in labels])


def _likely_names(id_column: Column, reward_column: Column, hit: str | None) -> list[Column]:
    label, _, wanted = str(hit or "").partition("=")
    if hit is not None and not (label and wanted):
        raise InputError(f"`hit=` needs COLUMN=VALUE, such as page_type=tvshow, not {shown(hit)}.")
    if hit is not None and reward_column is not None:
        raise InputError("`hit=` and `reward_column=` both say where the rewards are. Give one of them.")
    return [*_REWARD_NAMES, id_column, reward_column, label or None]


def _observed(
    table: Table, graph: Graph, id_column: Column, chosen: Column, hit: str | None, ignore_unknown: bool
) -> tuple[Table, Rows, NDArray[np.float64], int]:
    """The rows that are nodes, the graph's row and the reward or NaN of each, and the rewards' column."""
    label, _, wanted = str(hit).partition("=")
    chosen, argument = (label, "`hit=`") if hit else (chosen, "`reward_column=`")
    column = _named_reward(table) if chosen is None else table.column(chosen, argument)
    ids = find_id_column(table, graph, id_column, besides=column)
    if column is None or (chosen is None and column == ids):
        column = _unnamed_reward(table, ids)
    table, rows = join(table, ids, graph, ignore_unknown)
    return table, rows, _hits(table, column, wanted) if hit else _rewards(table, column), column


def read_rewards(
    path: TableLike,
    graph: Graph,
    *,
    id_column: Column = None,
    reward_column: Column = None,
    hit: str | None = None,
    missing_reward: float | None = None,
    ignore_unknown: bool = False,
    partial: bool = False,
    **dialect: Any,
) -> NDArray[np.float64]:
    """A reward for each node, shape (n,), in the order of `graph.ids`. Rows are matched to nodes by id.

    - `path`: a CSV, xlsx or Parquet file, a pandas or polars frame, a Series, or a dict from id to reward.
    - `id_column`, `reward_column`: by name, or by number from 1. By default they are found by their names.
    - `hit`: `"COLUMN=VALUE"` makes a 0/1 reward from a label.
    - `missing_reward`: the reward of nodes that are absent or blank. With `partial`, they get NaN.
    - `ignore_unknown`: skip the rows whose ids are not in the graph.
    - `header`, `encoding`, `delimiter`, `decimal`, `sheet` and `comments` are as in `read_graph`.

    Raises `InputError`, naming the row, for an unknown id, a reward that is no finite number, a node with
    two different rewards, or a node with none.

    ```python
    rewards = sb.read_rewards("pages.csv", graph, hit="page_type=tvshow")
    ```
    """
    is_number = isinstance(missing_reward, SupportsFloat) and math.isfinite(missing_reward)
    if missing_reward is not None and not is_number:
        raise InputError(f"`missing_reward=` must be a finite number, not {missing_reward!r}.")
    table = open_table(path, graph, _likely_names(id_column, reward_column, hit), **dialect)
    table, rows, values, column = _observed(table, graph, id_column, reward_column, hit, ignore_unknown)
    given = ~np.isnan(values)
    if missing_reward is None and not partial:
        remedy = "A blank is not zero: fill it in, or say what it means with `missing_reward=`."
        table.refuse(~given, f"{table.label(column)} is blank or missing. {remedy}")
    rewards = _by_node(table.select(given), graph, rows[given], values[given, None])[:, 0]
    if missing_reward is not None:
        rewards[np.isnan(rewards)] = missing_reward
    elif not partial:
        remedy = "Add them, or give them all one reward with `missing_reward=`."
        _check_complete(table, graph, np.isnan(rewards), "reward", remedy)
    return rewards


def _one_id_a_row(table: Table) -> Table:
    """Turn a single line of ids into a column. An id and a number are a node and its reward."""
    if table.has_header or len(table) > 1 or (len(table.columns) == 2 and table.is_numeric(1, or_truth=True)):
        return table
    cells = pa.chunked_array([chunk for column in table.cells for chunk in column.chunks])
    turned = replace(table, columns=["1"], cells=[cells], lines=table.lines.repeat(len(cells)))
    return turned.select(~turned.blank(0))


def _refuse_if_ids(table: Table, column: int, graph: Graph) -> None:
    """For a Series that is read as rewards by its index. Filtering a Series of hits leaves such an index."""
    table = table.select(~table.blank(column))
    rows = joining.find_rows(table, column, graph)
    if (rows < 0).any() or len(np.unique(rows)) < len(rows):
        return
    values = table.numbers(column)
    filtered = getattr(table.row_labels, "is_monotonic_increasing", False)
    if filtered and (values % 1 == 0).all() and values.max() > max(1, min(10, graph.n_nodes / 2)):
        raise InputError(
            f"{table.name}: each value is a node's id. If the values are hits, pass list(series). If they "
            "are the rewards of the nodes in the index, pass series.rename('reward')."
        )


def _column_of_hits(table: Table, graph: Graph, id_column: Column) -> int | None:
    """The column of ids, if the table holds nothing else but row numbers."""
    roles = Roles(table, ("id", "reward"))
    column, *more = roles.of("id") + [c for c in roles.free if not roles.is_named(c, "index")] or [0]
    if more or roles.of("reward"):
        return None
    if id_column is not None:
        return column if table.column(id_column, "`id_column=`") == column else None
    if is_named(table.columns[column], "identifier", "node") or not table.is_numeric(column, or_truth=True):
        return column
    named = column == _named_reward(table)
    if len(table.columns) == 1:  # pandas's default index may hold the ids
        every_node = len(table) == graph.n_nodes and not could_be_ids(table, column)
        return None if every_node or (named and table.columns[0] != "value") else column
    fits = not named and len(table) > 2 and could_be_ids(table, column)
    if fits and joining.find_rows(table, column, graph).min() >= 0:
        problem = "may hold rewards, or the ids of hits. Name it reward or node."
        raise InputError(f"{table.name}: {table.label(column)} {problem}")
    if table.columns[column] == "value" and table.row_labels is not None:  # a Series with no name
        _refuse_if_ids(table, column, graph)
    return None


def read_known(
    path: TableLike, graph: Graph, *, minimize: bool = False, **options: Any
) -> tuple[Rows, NDArray[np.float64]]:
    """The graph's rows and their rewards, in the file's order. Nodes may repeat, and blanks are skipped.

    The options are those of `read_rewards`. Ids alone are a list of hits, each of which paid 1 once.
    Such a list is a file with or without a header, or a list, array, set or Series of ids. It is refused
    with `minimize`, under which a reward of 1 would make each hit a node to avoid.
    """
    options.pop("missing_reward", None)
    id_column, chosen, hit = (options.pop(name, None) for name in ("id_column", "reward_column", "hit"))
    ignore_unknown, names = options.pop("ignore_unknown", False), _likely_names(id_column, chosen, hit)
    table = open_table(path, graph, names, is_list=True, **options)
    if not len(table):
        return np.empty(0, dtype=np.int64), np.empty(0)
    may_be_hits = chosen is None and hit is None
    if may_be_hits and id_column is None:
        table = _one_id_a_row(table)
    column = _column_of_hits(table, graph, id_column) if may_be_hits else None
    if column is None:
        if may_be_hits and len(table.columns) == 1 and not table.default_index:
            _refuse_values(table, 0, graph)
        table = joining.with_row_numbers(table, names)
        table, rows, values, _ = _observed(table, graph, id_column, chosen, hit, ignore_unknown)
        if count := int((blank := np.isnan(values)).sum()):
            caution(
                f"{table.name}: skipped {count:,} row{'s' * (count > 1)} with a blank reward, starting at "
                f"{table.place(int(blank.argmax()))}. A blank means untried, so give each hit its reward."
            )
        return rows[~blank], values[~blank]
    guessed = options.get("header") is None and id_column is None
    ids = _hit_ids(table, column, graph, ignore_unknown, guessed)
    if minimize:
        raise InputError(
            "a bare list of hits gives each the reward 1, but with `minimize=True` lower is better. "
            "Leave it out to find more nodes like them, or give each node its reward."
        )
    return graph.rows_of(ids), np.ones(len(ids))
