"""Nodes as sheets show them: ids that a spreadsheet may have respelled and, on a table's basis, the rows of
settings by which people know their nodes."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import cycle
from typing import Any

from sparsebandit.ids import NodeId
from sparsebandit.spectrum import Basis

EXPORT_COLUMNS = (
    *("trial", "user", "node", "mean", "sd", "reward", "state", "source"),
    *("asked_at", "told_at", "expired_at", "ask_key", "tell_key", "corrections", "failed_at", "cost"),
)
_OURS = {*EXPORT_COLUMNS, "low", "high", "rewards", "observed"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"-?\d{1,3}([,. \u00a0\u202f']\d{3})+", re.ASCII)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d+(?:[-/.: T]\d+)+(?: [ap]m)?|(?:\d+[-/. ]*)?{_MONTH}[-/. ]*\d*", re.IGNORECASE)


def as_number(text: str) -> Decimal | None:
    text = text.replace(",", ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def garbled(text: str) -> str:
    """As Excel shows UTF-8 that it takes for Windows-1252, which passes on the five bytes that it lacks."""
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode()).strip()


def may_have_become(written: str, seen: str) -> bool:
    """Whether opening and saving a cell that held `written` can leave `seen` in it."""
    if seen == written or (not written.isascii() and seen.strip() == garbled(written)):
        return True
    written, seen = (unicodedata.normalize("NFC", text.strip()) for text in (written, seen))
    if seen == written or seen == f"'{written}" or f"'{seen}" == written:
        return True
    if written.lower() in ("true", "false"):
        return seen.lower() == written.lower()
    if not written.isascii():  # a legacy code page turns what it lacks into question marks
        pattern = "".join(re.escape(c) if c.isascii() else f"(?:{c}|\\?)" for c in written)
        return re.fullmatch(pattern, seen) is not None
    before, after = as_number(written), as_number(seen)
    if before is None:
        return bool(_DATE.fullmatch(written) and _DATE.fullmatch(seen)) and not _same_layout(written, seen)
    if _GROUPED.fullmatch(seen) and re.sub(r"[^-\d]", "", seen) == written:
        return True
    if after is None:
        return False
    # Spreadsheets keep 15 digits, and write those of 12 or more as 1.23457E+11.
    rounded = len(before.as_tuple().digits) > 15 and not any(after.as_tuple().digits[15:])
    slack = abs(before) * Decimal("1e-14") if rounded else Decimal(0)
    if "e" in seen.lower():
        slack = max(slack, Decimal(1).scaleb(int(after.as_tuple().exponent)) / 2)
        slack = min(slack, abs(before) / 200)
    return abs(after - before) <= slack


def _same_layout(one: str, other: str) -> bool:
    """Such as 3-14 and 5-9: two ids of one family, where a date would have been spelled anew."""
    one, other = (re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", text.lower())) for text in (one, other))
    return one == other


def _is_spelling(cell: str, level: Any) -> bool:
    if isinstance(level, int | float) and (number := as_number(cell)) is not None:
        return math.isclose(number, level, rel_tol=1e-6)  # a frame may hold it as float32
    return may_have_become("" if level is None else str(level), cell)


class TableWords:
    def __init__(self, basis: Basis, settings: Any) -> None:
        self._graph, self._settings = basis.graph, settings
        self.names = [f"setting_{name}" if name.lower() in _OURS else name for name in settings.names]
        """As columns beside ours."""
        named = dict(zip(map(str.lower, settings.names), self.names, strict=True))
        self._aliases = named | {f"told_{own}": name for own, name in named.items()}

    @classmethod
    def of(cls, basis: Basis) -> "TableWords | None":
        settings = None if basis.features is None else basis.features.settings
        return None if settings is None else cls(basis, settings)

    def goal(self) -> str | None:
        """The column of results that the table was built without, if it is plain which that is."""
        from sparsebandit.tables.roles import is_named

        names = [name for name in self._settings.results if name.lower() not in _OURS]
        others = [name for name in names if not is_named(name, "note", "identifier", "counter", "time")]
        likely = [name for name in names if is_named(name, "result")] or others
        return likely[0] if len(likely) == 1 else None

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
