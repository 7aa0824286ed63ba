"""On a table's basis, a node is a row of settings, and people know it by those and not by its number."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from sparsebandit.campaign.records.queries import EXPORT_COLUMNS
from sparsebandit.campaign.records.spreadsheets import as_number, may_have_become
from sparsebandit.graph.ids import NodeId
from sparsebandit.spectrum import Basis

_OURS = {*EXPORT_COLUMNS, "low", "high", "rewards", "observed"}


def goal_of(basis: Basis) -> str | None:
    """The column of results that the table was built without, if it is plain which that is."""
    if (words := TableWords.of(basis)) is None:
        return None
    from sparsebandit.formats.tables.roles import is_named

    names = [name for name in words.results if name.lower() not in _OURS]
    likely = [name for name in names if is_named(name, "result")] or [
        name for name in names if not is_named(name, "note", "identifier", "counter", "time")
    ]
    return likely[0] if len(likely) == 1 else None


def _column_name(setting: str) -> str:
    return f"setting_{setting}" if setting.lower() in _OURS else setting


def _is_spelling(cell: str, level: Any) -> bool:
    if isinstance(level, int | float) and (number := as_number(cell)) is not None:
        return math.isclose(number, level, rel_tol=1e-6)  # a frame may hold it as float32
    return may_have_become("" if level is None else str(level), cell)


class TableWords:
    def __init__(self, basis: Basis, settings: Any) -> None:
        self._graph, self._settings, self.results = basis.graph, settings, settings.results
        self.names = list(map(_column_name, settings.names))
        """As columns beside ours."""
        self._aliases = {
            f"{prefix}{own.lower()}": name
            for own, name in zip(settings.names, self.names, strict=True)
            for prefix in ("", "told_")
        }

    @classmethod
    def of(cls, basis: Basis) -> "TableWords | None":
        settings = None if basis.features is None else basis.features.settings
        return None if settings is None else cls(basis, settings)

    def added(self, records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """With each node's settings after its id. They are blank for a node that left with a rebase."""
        rows, worded = self._graph.find_rows([record["node"] for record in records]).tolist(), []
        for record, row in zip(records, rows, strict=True):
            cells = self._cells(row)
            first = {key: record[key] for key in ("trial", "user", "node") if key in record}
            worded.append({**first, **cells, **record, **cells})
        return worded

    def renamed(self, cells: Mapping[str, str]) -> dict[str, str]:
        """A told row's cells, with the settings under `names` however the sheet has them."""
        return {self._aliases.get(name.lower(), name): cell for name, cell in cells.items()}

    def describe(self, node: NodeId) -> str:
        row = int(self._graph.find_rows([node])[0])
        return self._settings.describe(row) if row >= 0 else f"node {node}"

    def mismatch(self, node: NodeId, cells: Mapping[str, str]) -> str | None:
        """Words for the first of `cells` that is not the node's setting."""
        if (row := int(self._graph.find_rows([node])[0])) >= 0:
            for name, level in self._cells(row).items():
                if name in cells and not _is_spelling(cells[name], level):
                    return f"{name} {level!r}, not {cells[name]!r}"
        return None

    def nodes_with(self, rows: Sequence[Mapping[str, str]]) -> list[NodeId | None]:
        """The node that has each row's settings, if any. Replicates take the table's like rows in turn."""
        codes: dict[str, dict[str, int | None]] = {}
        for name, levels in zip(self.names, self._settings.levels, strict=True):
            codes[name] = {"" if level is None else str(level): code for code, level in enumerate(levels)}
            for cell in {row.get(name, "") for row in rows} - codes[name].keys():
                like = [code for code, level in enumerate(levels) if _is_spelling(cell, level)]
                codes[name][cell] = like[0] if len(like) == 1 else None
        keys = [tuple(code[row.get(name, "")] for name, code in codes.items()) for row in rows]
        nodes: dict[tuple[Any, ...], list[NodeId]] = {key: [] for key in keys}
        for node, key in zip(self._graph.ids.tolist(), self._settings.codes, strict=True):
            nodes.get(tuple(key.tolist()), []).append(node)
        turns = {key: cycle(like) for key, like in nodes.items()}
        return [next(turns[key], None) for key in keys]

    def _cells(self, row: int) -> dict[str, Any]:
        values = self._settings.record(row).values() if row >= 0 else [None] * len(self.names)
        return dict(zip(self.names, values, strict=True))
