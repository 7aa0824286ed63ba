"""The attributes that a user gives a policy: checked, also for leaked rewards, and made into columns once."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from sparsebandit import checks
from sparsebandit.build.attributes import encoding
from sparsebandit.build.attributes.reading import read_features
from sparsebandit.build.attributes.table import FeatureTable, Rows, zeroed
from sparsebandit.build.columns.cells import Cells
from sparsebandit.build.columns.column import Categories, Column, Dates, Floats, Numbers, Text
from sparsebandit.build.columns.recognition import recognise_attribute
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal, shown
from sparsebandit.graph import Graph, graph_of_ids
from sparsebandit.graph.node_features import GroupedFeatures
from sparsebandit.ids import side_of
from sparsebandit.progress import caution
from sparsebandit.tables.cells import in_threads
from sparsebandit.tables.frames import is_file_or_frame
from sparsebandit.tables.roles import is_named

# A good predictor can match a few rewards perfectly, and must not be lost for that. So a match counts only
# where an unrelated column would show it this seldom, unless the column is named like a result.
_BY_CHANCE, _BY_CHANCE_IF_NAMED = 1e-12, 1e-4
_FEWEST_RANKED = 30


def leak(column: Column, rows: Rows, rewards: Floats, untried: Rows) -> str | None:
    """Why the column is no attribute, where the distinct `rows` have these `rewards`; or None."""
    codes, first = column.codes[rows], column.codes[untried[:100]]
    chance = _BY_CHANCE_IF_NAMED if is_named(column.name, "result") else _BY_CHANCE
    # A few untried nodes settle it for most columns, which spares a pass over all.
    stands_apart = len(first) and np.ptp(first) == 0 and np.mean(codes == first[0]) ** len(untried) < chance
    if stands_apart and (column.codes[untried] == first[0]).all():
        return "filled only where the reward is known"
    filled = ~column.is_blank(codes)
    if 2 * filled.sum() < len(filled) and _names(filled, rewards, chance):
        return "whether it is blank gives the reward away"
    codes, rewards = codes[filled], rewards[filled]
    if isinstance(column, Numbers) and len(np.unique(rewards)) > 2:
        return "the reward itself" if _measures(column.levels[codes], rewards) else None
    return "the reward itself" if _names(codes, rewards, chance) else None


def _names(labels: NDArray[Any], rewards: Floats, chance: float) -> bool:
    """Whether the labels stand for the rewards, one to one."""
    _, ranks, counts = np.unique(rewards, return_inverse=True, return_counts=True)
    groupings = gammaln(len(rewards) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    if groupings < -np.log(chance):
        return False
    own = np.unique(labels, return_inverse=True)[1]
    return bool(len(np.unique(own * len(counts) + ranks)) == own.max() + 1 == len(counts))


def _measures(values: Floats, rewards: Floats) -> bool:
    """Whether the values are the rewards in some unit or, given enough of them, on some scale."""
    if np.ptp(values) == 0 or len(values) < 5:
        return bool(np.array_equal(values, rewards))
    if _correlation(values, rewards) > 1 - 1e-9:
        return True
    others = len(rewards) - np.unique(rewards, return_counts=True)[1].max()  # than the commonest
    return bool(others >= _FEWEST_RANKED and _correlation(_ranks(values), _ranks(rewards)) > 0.9999)


def _correlation(one: Floats, other: Floats) -> float:
    return float(abs(np.corrcoef(one / np.abs(one).max(), other / np.abs(other).max())[0, 1]))


def _ranks(values: Floats) -> Floats:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes])


def suspects(matrix: Any, rows: Rows, rewards: Floats) -> list[int]:
    """The columns of a wide matrix that follow the rewards closely enough to be worth testing."""
    if np.count_nonzero(rewards) < 5:  # many a rare word is held by just so few nodes
        return []
    marks = np.zeros(matrix.shape[0])
    marks[rows] = rewards / np.abs(rewards).max()
    found: set[int] = set()
    # First among the nodes tried, and then among all, for a column that is 0 until there is a reward.
    for some, values in ((matrix[rows], marks[rows]), (matrix, marks)):
        with np.errstate(all="ignore"):
            some = some.astype(np.float32)
            np.nan_to_num(some.data if sparse.issparse(some) else some, copy=False)
            squares = (some * some).sum(axis=0) - some.sum(axis=0) ** 2 / len(values)
            centred = (values - values.mean()).astype(np.float32)
            correlations = np.abs(centred @ some) / np.sqrt(squares * (centred @ centred))
        found.update(np.flatnonzero((correlations > 0.8) & np.isfinite(correlations))[:100].tolist())
    return sorted(found)


def _dense(values: Any, ids: NDArray[Any]) -> NDArray[Any]:
    """Whole and single-precision numbers keep their type, since float64 would take up to 8 times the room."""
    array = np.asarray(values) if hasattr(values, "shape") and not np.ma.is_masked(values) else None
    if array is None or array.ndim != 2 or array.dtype.kind not in "biuf" or array.itemsize > 4:
        array = checks.node_array("features", values, ids, blanks=True)
        return np.array(array[:, None] if array.ndim == 1 else array, order="C")
    if array.dtype.kind == "f" and (infinite := np.isinf(array).any(axis=1)).any():
        checks.finite_array("features", array[: infinite.argmax() + 1], blanks=True)
    return np.array(array, order="C")


def _sparse(values: Any) -> sparse.csr_array:
    if values.ndim != 2:
        raise InputError(f"sparse features must have rows and columns, but their shape is {values.shape}.")
    matrix = sparse.csr_array(values, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.dtype.kind not in "biuf":
        raise InputError("features must be numbers.")
    if (bad := np.flatnonzero(np.abs(matrix.data, dtype=np.float64) > checks.LARGEST_REWARD)).size:
        row = matrix.indptr.searchsorted(bad[0], side="right") - 1
        raise InputError(
            f"features must be finite and within ±{checks.LARGEST_REWARD:g}, "
            f"but entry {row}, {matrix.indices[bad[0]]} is {matrix.data[bad[0]]}."
        )
    return matrix


def _read(values: Any, ids: NDArray[Any], reading: Mapping[str, Any]) -> FeatureTable:
    if hasattr(values, "iloc") and hasattr(values, "sparse") and values.ndim == 2:
        checks.node_array("features", values.iloc[:, :0], ids)  # for its index
        if all(dtype.fill_value == 0 for dtype in values.dtypes):
            return FeatureTable(values.sparse.to_coo(), tuple(map(str, values.columns)))
    if is_file_or_frame(values):
        return read_features(values, graph_of_ids(ids), **reading)
    if reading.get("ignore"):
        raise InputError("`ignore=` names columns, and these features have no names. Leave it out.")
    return values if isinstance(values, FeatureTable) else FeatureTable(values)


def _listed(reasons: Mapping[str, str]) -> str:
    return ", ".join(f"{shown(name)} ({reason})" for name, reason in reasons.items())


class NodeFeatures:
    """A checked, private copy of an array, a sparse matrix, a file, a frame or `GroupedFeatures`, with a row
    for each of `ids`: in their order, unless a table lists ids. `reading` is as in `read_features`.

    Many policies can be given one, and then share the copy and what is made of it.
    """

    def __init__(self, values: Any, ids: NDArray[Any], **reading: Any) -> None:
        self.ids, self.grouped = ids, values if isinstance(values, GroupedFeatures) else None
        if self.grouped is not None:
            table = FeatureTable(values.matrix, values.names)
        else:
            table = _read(values, ids, reading)
            matrix = _sparse(table.matrix) if sparse.issparse(table.matrix) else _dense(table.matrix, ids)
            table = replace(table, matrix=matrix)
        shape = table.matrix.shape
        if len(shape) != 2 or shape[0] != len(ids) or (shape[1] == 0 and table.names is None):
            raise InputError(
                f"features must have one row for each of the {len(ids):,} nodes, in the order of basis.ids, "
                f"but its shape is {shape}."
            )
        self.table = table
        self.derived: dict[Hashable, Any] = {}
        """What models have made of these features. It lives as long as they do."""
        if is_file_or_frame(values):  # a bad cell is refused now, and ids of other kinds are not stored
            self.table = table.without({name: "ids" for name, kind in self._others.items() if kind == "ids"})

    def __getstate__(self) -> dict[str, Any]:
        return {"ids": self.ids, "grouped": self.grouped, "table": self.table, "derived": {}}

    @classmethod
    def of(cls, values: Any, ids: NDArray[Any], **reading: Any) -> NodeFeatures | None:
        """`values` themselves, if they are None or checked already."""
        if values is None and reading.get("ignore"):
            raise InputError("`ignore=` names columns of `features=`, and there are none. Leave it out.")
        return values if values is None or isinstance(values, NodeFeatures) else cls(values, ids, **reading)

    @property
    def matrix(self) -> Any:
        return self.table.matrix

    @cached_property
    def _others(self) -> dict[str, Column | str]:
        names, table = self.table.other_names, self.table.others
        if table is None:
            return {}
        contexts = [copy_context() for _ in names]  # which say where progress and warnings go
        found = in_threads(lambda c: contexts[c].run(recognise_attribute, Cells(table, c)), range(len(names)))
        return dict(zip(names, found, strict=True))

    def _from_matrix(self, places: Iterable[int]) -> Iterator[Column]:
        """0 and 1 are no and yes, so that a frame's booleans are as a file's."""

        def typed(place: int) -> Column:
            found = Numbers.of(self.table.name(place), self.table.numbers(place))
            if found.levels[:2].tolist() != [0, 1] or not np.isnan(found.levels[2:]).all():
                return found
            words = np.array(["", "no", "yes"][3 - len(found.levels) :], dtype=object)
            return Categories(found.name, (found.codes + len(words) - 2) % len(words), words)

        return in_threads(typed, places)

    @cached_property
    def _filled(self) -> NDArray[np.intp]:
        """The columns that are numbers in their own right. In a wide matrix, those mostly 0 are counts."""
        if (matrix := self.matrix).shape[1] <= encoding.MOST_APART:
            return np.arange(matrix.shape[1])
        if sparse.issparse(matrix):
            used, counts = np.unique(matrix.indices, return_counts=True)
            return used[2 * counts > matrix.shape[0]]
        return np.flatnonzero(2 * np.count_nonzero(matrix, axis=0) > len(matrix))

    @cached_property
    def _apart(self) -> dict[str, Column | str]:
        """By name, each attribute that is not pooled, or the reason why it says nothing."""
        found: dict[str, Column | str] = {}
        for column in self._from_matrix(self._filled if len(self._filled) <= encoding.MOST_APART else ()):
            reason = "empty" if column.is_blank(column.codes[:1]).all() else "the same in every row"
            found[column.name] = column if len(column.levels) > 1 else reason
        return found | {name: self._others[name] for name in self.table.other_names}

    @property
    def typed(self) -> list[Column]:
        return [column for column in self._apart.values() if not isinstance(column, str)]

    def descriptions(self) -> dict[str, str]:
        """How each column was read, or why it was left out. Numbers go by their ranks, and have no scale."""
        said = {name: f"left out: {it}" if isinstance(it, str) else "" for name, it in self._apart.items()}
        said |= {column.name: column.summary().replace(", on a log scale", "") for column in self.typed}
        if len(self._filled) > encoding.MOST_APART:
            said["numbers"] = f"{len(self._filled):,} columns, taken together"
        if counts := self.matrix.shape[1] - len(self._filled):
            said["counts"] = f"{counts:,} columns that are mostly 0, taken together"
        return said | dict(self.table.remarks)

    def describe(self) -> str:
        """The same in one line, ready for a terminal."""
        said = [f"{name.rstrip(':')} ({text})" for name, text in self.descriptions().items()]
        return for_terminal(", ".join(said if len(said) <= 24 else [*said[:20], f"{len(said) - 20} more"]))

    def columns(self, graph: Graph) -> encoding.AttributeColumns:
        """The dense columns that models use. They are made once, and shared."""
        if self.derived.get(Graph) is not graph:
            self.derived |= {"columns": self._columns(graph), Graph: graph}
        return self.derived["columns"]

    def _columns(self, graph: Graph) -> encoding.AttributeColumns:
        matrix = self.matrix
        if self.grouped is not None:
            return encoding.main_columns(matrix)
        numbers = matrix[:, self._filled] if len(self._filled) > encoding.MOST_APART else None
        counts = zeroed(matrix, self._filled) if len(self._filled) < matrix.shape[1] else None
        return encoding.attribute_columns(graph.adjacency, self.typed, numbers, counts)

    def wordings(self, known: Rows, gains: Floats) -> dict[str, Wording]:
        return {column.name: Wording(column, known, gains) for column in self.typed}

    def effects(self, parts: Mapping[str, float]) -> dict[str, float]:
        """Of the `parts` of a model's mean, those due to each attribute, with its average nearby."""
        effects: dict[str, float] = {}
        for source, part in parts.items():
            if (name := source.removeprefix("feature ")) != source:
                name = name if name in self._apart else name.removesuffix(" nearby")
                effects[name] = effects.get(name, 0.0) + part
        return effects

    def _leaks(self, rows: Rows, rewards: Floats) -> dict[str, str]:
        if self.grouped is not None or not len(rows):
            return {}
        rows, places, counts = np.unique(rows, return_inverse=True, return_counts=True)
        rewards = np.bincount(places, rewards, len(rows)) / counts
        side = side_of(self.ids, rows)  # the other side of a bipartite graph may well have no attributes
        untried = np.delete(np.arange(len(self.ids)), rows) if side is None else np.setdiff1d(side, rows)
        matrix, others = self.matrix, self.table.others
        pooled = suspects(matrix, rows, rewards) if matrix.shape[1] > encoding.MOST_APART else []
        declared = [] if others is None else [others.columns[place] for place in others.declared_types]
        columns = [*(c for c in self.typed if c.name not in declared), *self._from_matrix(pooled)]
        return {c.name: reason for c in columns if (reason := leak(c, rows, rewards, untried))}

    def without_leaks(self, rows: Rows, rewards: Floats) -> Self:
        """Less the columns that give these rewards away."""
        if not (found := self._leaks(rows, rewards)):
            return self
        caution(f"features: left out {_listed(found)}. To keep a column, declare its type in `types=`.")
        kept = type(self)(self.table.without(found), self.ids)
        vars(kept)["_others"] = self._others  # which are slow to recognise
        return kept

    def refuse_leaks(self, rows: Rows, rewards: Floats) -> None:
        """For a model that has the features already, when it is told the rewards known beforehand."""
        if found := self._leaks(rows, rewards):
            raise InputError(
                f"the features give these rewards away, in {_listed(found)}. A model would learn little "
                "else. Give the features without that column to a new policy, or to the campaign's `rebase`."
            )

    def _like(self, table: FeatureTable, ids: NDArray[Any]) -> NodeFeatures:
        given = table if self.grouped is None else replace(self.grouped, matrix=table.matrix)
        return NodeFeatures(given, ids)

    def at(self, positions: Rows, ids: NDArray[Any]) -> NodeFeatures:
        """Some rows, for the nodes `ids`. The position -1 gives a node with every cell blank."""
        return self if (table := self.table.take(positions)) is self.table else self._like(table, ids)

    def stacked(self, new: NodeFeatures, ids: NDArray[Any]) -> NodeFeatures:
        """These rows and then the `new` ones, for the nodes `ids`."""
        table = self.table if self.grouped is None else FeatureTable(self.matrix)
        return self._like(table.stacked(new.table), ids)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For storing."""
        if (grouped := self.grouped) is None:
            return self.table.arrays()
        return self.table.arrays() | {"feature_groups": grouped.groups, "feature_factors": grouped.factors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], ids: NDArray[Any]) -> NodeFeatures | None:
        """The reverse of `arrays`, or None if they hold no features. Damage raises a ValueError."""
        if (table := FeatureTable.from_arrays(arrays)) is None:
            return None
        if "feature_groups" not in arrays:
            return cls(table, ids)
        groups, factors = arrays["feature_groups"], arrays["feature_factors"]
        return cls(GroupedFeatures(table.matrix, groups, factors, table.names or ()), ids)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for name, array in self.arrays().items():
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Wording:
    """Says what some nodes have in a column. `gains` say how good the `known` nodes are."""

    column: Column
    known: Rows
    gains: Floats

    def of(self, nodes: Rows, own: bool) -> str:
        """Of one node's `own` value, or else of what its neighbours have."""
        column, name, codes = self.column, self.column.name, self.column.codes[nodes]
        if 2 * len(codes := codes[~column.is_blank(codes)]) < len(nodes):
            return f"no {name}"
        if isinstance(column, Categories):
            return f"{name} {column.levels[np.bincount(codes).argmax()][:40]}"
        if isinstance(column, Numbers):
            sizes = "early middling late" if isinstance(column, Dates) else "low middling high"
            size = sizes.split()[min(2, int(3 * self._measure[codes].mean()))]
            return f"{size} {name} ({column.spelled(codes[0])})" if own else f"{size} {name}"
        if isinstance(column, Text):
            words, counts = column.words
            if (worths := self._measure * counts[codes].sign().sum(axis=0)).max() > 0:
                return f"{words[int(worths.argmax())].as_py()[:40]!r} in {name}"
        return f"such a {name}"

    @cached_property
    def _measure(self) -> Floats:
        """The quantile of each number, or how far each word goes with the good known nodes."""
        column = self.column
        counts = np.bincount(column.codes[~column.is_blank(column.codes)], minlength=len(column.levels))
        if not isinstance(column, Text):
            return np.asarray((np.cumsum(counts) - counts / 2) / counts.sum())
        holds = column.words[1].sign()
        return np.asarray(self.gains @ holds[column.codes[self.known]] / np.sqrt(counts @ holds))
