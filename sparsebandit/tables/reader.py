"""The one reader behind edge lists, rewards and every other table. It drops rows of totals below the data."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from typing import Any

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.escaping import from_cell, shown
from sparsebandit.output import PathLike
from sparsebandit.progress import caution
from sparsebandit.tables import layout
from sparsebandit.tables.arrow import frame_table, read_parquet
from sparsebandit.tables.cells import Block, Syntax, split
from sparsebandit.tables.frames import is_frame
from sparsebandit.tables.layout import SAMPLE_ROWS, Row, extent, key
from sparsebandit.tables.numbers import UNCOMPUTED, is_number
from sparsebandit.tables.roles import is_named
from sparsebandit.tables.source import NO_TABLE, Source, empty, refuse_unread, unpack
from sparsebandit.tables.table import MOST_COLUMNS, Table, tabulate

_SUMS = {"total", "totals", "sum", "grandtotal", "subtotal", "summe", "gesamt", "totale", "totaal"}
_LABELS = _SUMS | {"合計", "合计", "average", "avg", "mean", "mittelwert", "moyenne"}
_STATISTICS = {"min", "minimum", "max", "maximum", "median", "sd", "std", "stdev", "stddev", "sem", "count"}
_MOST_ROWS, _COMPARED_COLUMNS = 8, 20


def _label_column(row: list[str]) -> int | None:
    """The row's first cell that is no number, if it is a word such as Total."""
    column = next((column for column, cell in enumerate(row) if cell and not is_number(cell)), 0)
    return column if key(row[column]) in _LABELS | _STATISTICS else None


def _adds_up(table: Table, row: int, column: int, body: int) -> bool:
    """Whether the cell is the sum or the mean of the first `body` rows, but for rounding."""
    try:
        values = table.numbers(column, blank=True)
    except InputError:
        return False
    total, count = np.nansum(values[:body]), int(np.count_nonzero(~np.isnan(values[:body])))
    both = [total, total / max(count, 1)]
    return bool(values[row] != 0 and np.isclose(values[row], both, rtol=5e-3, atol=0).any())


def _is_summary(table: Table, row: int, label: int, above: Table) -> bool:
    if label == 0 and above.integers(0) is not None:
        return True
    cells = table.row(row, _COMPARED_COLUMNS)
    is_statistic = key(cells[label]) in _STATISTICS  # Max and Min are also names
    filled = [column for column, cell in enumerate(cells) if cell and column != label]
    if not all(is_number(cells[column]) for column in filled):
        return False
    if not filled:
        return any(column[row].as_py() == UNCOMPUTED for column in table.cells)
    if len(filled) > 1 and (is_statistic or len(table) - len(above) > 1):
        return cells[label] not in above.head().text(label)
    return not is_statistic and any(_adds_up(table, row, column, len(above)) for column in filled)


def count_totals(table: Table) -> int:
    """How many of the last rows are such. A row with such a label that does not add up is data."""
    rows = range(len(table) - 1, 1, -1)[:_MOST_ROWS]
    found = (_label_column(table.row(row, _COMPARED_COLUMNS)) for row in rows)
    labels: list[Any] = list(takewhile(lambda column: column is not None, found))
    above = table.span(0, len(table) - len(labels))
    sums = (_is_summary(table, row, label, above) for row, label in zip(rows, labels, strict=False))
    return sum(takewhile(bool, sums))


_DECIMALS = {None: None, ".": ".", ",": ",", "point": ".", "comma": ","}
TYPES = ("number", "category", "boolean", "date", "duration", "text", "sequence", "molecule")
TableLike = PathLike | Any
"""A path, `-`, a name from the catalogue, or anything that `is_frame` accepts."""
HeaderTest = Callable[[Row], bool]
"""Says whether a row has the column names that a kind of table tends to have."""


@dataclass(frozen=True)
class Dialect:
    """What the user said about a table. None leaves a matter to be worked out."""

    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    comments: bool | None = None
    roles: Mapping[str | int, str] | None = None
    types: Mapping[str | int, str] | None = None
    # The options were given for several files, and need not all apply to this one.
    shared: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.decimal not in _DECIMALS:
            raise InputError(f"`decimal=` must be point or comma, not {shown(self.decimal)}.")
        for option, example in (("roles", "note"), ("types", "category")):
            if not isinstance(getattr(self, option) or {}, Mapping):
                raise InputError(f"`{option}=` must be a dict, such as {{'batch': {example!r}}}.")
        for kind in (self.types or {}).values():
            if kind not in TYPES:
                raise InputError(f"{shown(kind)} in `types=` is no type. Give one of {', '.join(TYPES)}.")

    def _declared(self, table: Table, option: str) -> Mapping[str | int, str]:
        given = dict(getattr(self, option) or {})
        for name in [n for n in given if self.shared and not str(n).isdigit() and table.find(n) is None]:
            caution(f"{table.name} has no column {shown(name)}, so `{option}=` does not apply to it there.")
            del given[name]
        return given

    def apply(self, table: Table) -> Table:
        """Give the table its decimal mark, and its columns their declared roles and types."""
        roles, types = self._declared(table, "roles"), self._declared(table, "types")
        by_place = {table.column(name, "`types=`"): kind for name, kind in types.items()}
        return replace(table, decimal=_DECIMALS[self.decimal], declared_roles=roles, declared_types=by_place)

    def check_unused(self, name: str, kind: str, *options: str) -> None:
        """Speak up if the user gave any of the `options` that a `kind` of input has no use for."""
        for option in options:
            if (value := getattr(self, option)) is not None:
                problem = f"`{option}={value!r}` does not apply to {name}, which is {kind}."
                if option == "sheet" and not self.shared:
                    raise InputError(f"{problem} Leave it out, or give the workbook.")
                caution(f"{problem} It is ignored.")


def _head(blocks: Iterator[Block]) -> tuple[list[Row], list[int], list[Block]]:
    """The first rows that are not empty, their lines, and the blocks that were used up to find them."""
    rows: list[Row] = []
    lines, used = [], []
    for block in blocks:
        used.append(block)
        for index in block.filled().nonzero()[0][: SAMPLE_ROWS - len(rows)]:
            rows.append(
                block.cells[block.starts[index] : block.starts[index + 1]][: MOST_COLUMNS + 1].to_pylist()
            )
            lines.append(int(block.lines[index]))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows, lines, used


def _from_blocks(
    name: str, blocks: Iterator[Block], is_usual: HeaderTest, header: bool | None, syntax: Syntax | None
) -> Table:
    """A header fixes the width, as far as its separators reach. Without one, most rows' length does."""
    rows, lines, used = _head(blocks)
    if not rows:
        raise empty(name, "has no rows, only comments or empty lines")
    top, first, _ = heading = layout.find_heading(rows, lines, is_usual, header)
    if syntax and header is not False and layout.has_row_names(rows, heading, syntax):
        rows[0], top, first = ["", *rows[0]], 0, 1
        if not syntax.quoted_names:
            caution(
                f"{name}: the header is one cell short, so the first column is taken for R's row names. "
                "If another column lacks its name, add it."
            )
    lengths, longest = Counter(map(len, rows[first:])), max(map(extent, rows[first:]), default=0)
    advice = ", or pass `delimiter=` or `format=` if the file was misjudged."
    if top is None:
        width = min(longest, max(lengths, key=lambda length: (lengths[length], length == len(rows[first]))))
        if len(lengths) > 2:
            advice = ". If each line lists a node's neighbours, save a pair a line, or pass `format='metis'`."
    else:
        width = max(extent(rows[top]), min(len(rows[top]), longest))
        if set(lengths) == {len(rows[top]) + 1}:
            advice = ". If the first cells are row names, as R's write.table adds, give that column a name."
    advice = f"Put quotes around a cell that holds the separator, such as a decimal comma{advice}"
    table = tabulate(name, chain(used, blocks), width, lines[first - 1] + 1 if first else 1, advice)
    if top is not None:
        table.columns, table.has_header = [from_cell(c).strip(UNCOMPUTED) for c in rows[top][:width]], True
    table.facts = {"skipped_lines": [line for row, line in enumerate(lines[:first]) if row != top]}
    return table


def _from_workbook(source: Source, is_usual: HeaderTest, dialect: Dialect) -> Table:
    """Without `--sheet`, the one sheet with usual column names, or else the only one that holds a table."""
    from sparsebandit.tables.workbook import read_sheets

    dialect.check_unused(source.name, "a workbook", "delimiter")
    sheets = read_sheets(source, dialect.sheet, _DECIMALS[dialect.decimal] or ".")
    heads = {title: _head(iter([sheet]))[:2] for title, sheet in sheets.items()}
    tables = [title for title, (rows, _) in heads.items() if sum(extent(row) > 1 for row in rows) > 1]
    named = [title for title in tables or heads if layout.find_heading(*heads[title], is_usual, None).named]
    if len(titles := named or tables or list(sheets)) > 1:
        listed = ", ".join(map(shown, titles))
        raise InputError(f"{source.name} has tables on the sheets {listed}. Choose one with `sheet=`.")
    table = _from_blocks(source.name, iter([sheets[titles[0]]]), is_usual, dialect.header, None)
    return replace(table, facts={"format": "xlsx", "sheet": titles[0], **table.facts})


def _from_text(source: Source, is_usual: HeaderTest, dialect: Dialect, blanks: bool) -> Table:
    dialect.check_unused(source.name, "text", "sheet")
    source.decode(dialect.encoding)
    if dialect.delimiter is None:
        refuse_unread(source, NO_TABLE)
    syntax = layout.find_syntax(source, dialect.delimiter, dialect.comments, blanks)
    names = [] if dialect.header is False else layout.commented_names(source.data, syntax.delimiter)
    names = names if names and (is_usual(names) or not blanks or names[0] == "#") else []
    header = None if names else dialect.header
    table = _from_blocks(source.name, split(source, syntax), is_usual, header, syntax)
    if not table.has_header and len(names) == len(table.columns):
        table.columns, table.has_header = names, True
    table.facts = {"format": "text", "delimiter": layout.delimiter_name(syntax.delimiter), **table.facts}
    return table


def _without_margin(table: Table) -> Table:
    """Drop nameless empty columns on the left."""
    for _ in range(min(len(table.columns) - 1, 100)):
        is_titled = table.has_header and table.columns[0]
        if is_titled or table.first_uncomputed(0) >= 0 or not table.blank(0).all():
            break
        table.cells = table.cells[1:]
        table.columns = table.columns[1:] if table.has_header else table.columns[:-1]
    return table


def parse_table(given: Source | Any, is_usual: HeaderTest, dialect: Dialect, blanks: bool = True) -> Table:
    """A file or a frame becomes columns, and from there on all kinds take one path."""
    if not isinstance(given, Source) or given.binary_format == "parquet":
        table = read_parquet(given) if isinstance(given, Source) else frame_table(given)
        kind = "a Parquet file" if isinstance(given, Source) else "no file"
        dialect.check_unused(table.name, kind, "sheet", "delimiter", *["header"] * (not dialect.header))
    elif given.binary_format == "npz":
        raise InputError(f"{given.name} holds NumPy arrays, not a table. Save it as CSV or Parquet.")
    elif given.binary_format == "xlsx":
        table = _without_margin(_from_workbook(given, is_usual, dialect))
    else:
        table = _without_margin(_from_text(given, is_usual, dialect, blanks))
    end = len(table) - count_totals(table := dialect.apply(table))
    if skipped := table.facts.get("skipped_lines", []) + table.lines[end:].tolist():
        table.facts["skipped_lines"], unit = skipped, "row" if table.is_typed else "line"
        caution(f"{table.name}: skipped titles or totals on {unit} {', '.join(map(str, skipped))}.")
    return table.span(0, end)


def read_table(
    path: TableLike,
    *,
    expect: Iterable[str] = (),
    usual: Sequence[str] = (),
    blanks: bool = True,
    **options: Any,
) -> Table:
    """Read delimited text, xlsx, Parquet or a frame.

    A row is the header if it has a name in `expect`, or a usual name for one of the things in `usual`.
    `options` are the fields of `Dialect`. `blanks=False` never takes spaces for separators. The table may
    have a header and no rows.
    """
    dialect = Dialect(**options)
    declared = (*expect, *(dialect.roles or ()), *(dialect.types or ()))
    names = {key(str(name)) for name in declared if not str(name).isdigit()}

    def is_usual(row: Row) -> bool:
        return any(key(cell) in names or (cell and is_named(cell, *usual)) for cell in row[:1000])

    is_open = isinstance(path, Source) or is_frame(path)
    return parse_table(path if is_open else unpack(path), is_usual, dialect, blanks)
