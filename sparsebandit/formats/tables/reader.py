"""The one reader behind edge lists, rewards and every other table."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from sparsebandit.errors import InputError
from sparsebandit.escaping import from_cell, shown
from sparsebandit.formats import archives, limits
from sparsebandit.formats.source import Source
from sparsebandit.formats.tables.cells import Block, split
from sparsebandit.formats.tables.frames import frame_table
from sparsebandit.formats.tables.header import SAMPLE_ROWS, Heading, Row, extent, find_heading, key
from sparsebandit.formats.tables.roles import is_named
from sparsebandit.formats.tables.row_names import has_row_names, starts_quoted, with_doubled_quotes
from sparsebandit.formats.tables.syntax import commented_names, delimiter_name, find_syntax
from sparsebandit.formats.tables.table import Table, tabulate, uncomputed_error
from sparsebandit.formats.tables.totals import without_totals
from sparsebandit.formats.unsupported import refuse_as_table
from sparsebandit.graph.frames import is_frame
from sparsebandit.output import PathLike
from sparsebandit.progress import caution

_DECIMALS = {None: None, ".": ".", ",": ",", "point": ".", "comma": ","}
TYPES = ("number", "category", "boolean", "date", "duration", "text", "sequence", "molecule")
TableLike = PathLike | Any
"""A path, `-`, a name from the catalogue, or anything that `is_frame` accepts."""


def decimal_mark(name: str | None) -> str | None:
    return _DECIMALS[name]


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
    shared: bool = False  # the options were given for several files, and need not all apply to this one

    def __post_init__(self) -> None:
        if self.decimal not in _DECIMALS:
            raise InputError(f"`decimal=` must be point or comma, not {shown(self.decimal)}.")
        for option, example in (("roles", "note"), ("types", "category")):
            if not isinstance(getattr(self, option) or {}, Mapping):
                raise InputError(f"`{option}=` must be a dict, such as {{'batch': {example!r}}}.")
        for kind in (self.types or {}).values():
            if kind not in TYPES:
                raise InputError(f"{shown(kind)} in `types=` is no type. Give one of {', '.join(TYPES)}.")

    def declared(self, table: Table, option: str) -> Mapping[str | int, str]:
        """The `roles` or `types` of this table's columns."""
        given = dict(getattr(self, option) or {})
        for name in [name for name in given if self.shared and not str(name).isdigit()]:
            if table.find(name) is None:
                caution(
                    f"{table.name} has no column {shown(name)}, so `{option}=` does not apply to it there."
                )
                del given[name]
        return given

    def check_applies(self, name: str, kind: str, used: Collection[str]) -> None:
        """Speak up about the options on layout that a `kind` of input has no use for."""
        for option in ("sheet", "delimiter", "header", *["roles", "types"] * (not used and "format" in kind)):
            if (value := getattr(self, option)) is not None and option not in used:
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
        for index in block.filled_rows()[: SAMPLE_ROWS - len(rows)]:
            rows.append(block.row(index, limits.COLUMNS + 1))
            lines.append(int(block.lines[index]))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows, lines, used


def _width(rows: list[Row], heading: Heading) -> int:
    """A header fixes the width, as far as its separators reach. Without one, most rows' length does."""
    body = rows[heading.first_row :]
    longest = max(map(extent, body), default=0)
    if heading.header is not None:
        names = rows[heading.header]
        return max(extent(names), min(len(names), longest))
    lengths = Counter(map(len, body))
    return min(longest, max(lengths, key=lambda length: (lengths[length], length == len(body[0]))))


def _advice_on_long_rows(rows: list[Row], heading: Heading) -> str:
    quote = "Put quotes around a cell that holds the separator, such as a decimal comma"
    lengths = {len(row) for row in rows[heading.first_row :]}
    if heading.header is not None and lengths == {len(rows[heading.header]) + 1}:
        return f"{quote}. If the first cells are row names, as R's write.table adds, give that column a name."
    if heading.header is None and len(lengths) > 2:
        return (
            f"{quote}. If each line lists a node's neighbours, save a pair a line, or pass `format='metis'`."
        )
    return f"{quote}, or pass `delimiter=` or `format=` if the file was misjudged."


def _from_blocks(
    name: str,
    blocks: Iterator[Block],
    is_usual: Callable[[Row], bool],
    dialect: Dialect,
    text: tuple[bool, str] | None = None,
) -> Table:
    """For text, `text` says whether it starts with quotes, and gives its delimiter."""
    rows, lines, used = _head(blocks)
    if not rows:
        raise InputError(f"{name} has no rows, only comments or empty lines. Check the export that made it.")
    heading = find_heading(rows, lines, is_usual, dialect.header)
    if text and dialect.header is not False and has_row_names(rows, heading, *text):
        rows[0], heading = ["", *rows[0]], Heading(0, 1)
        if not text[0]:
            caution(
                f"{name}: the header is one cell short, so the first column is taken for R's row names. "
                "If another column lacks its name, add it."
            )
    width = _width(rows, heading)
    first_line = lines[heading.first_row] if heading.first_row < len(rows) else lines[-1] + 1
    advice = _advice_on_long_rows(rows, heading)
    table = tabulate(name, chain(used, blocks), width, first_line, advice)
    if heading.header is not None:
        table.columns, table.has_header = [from_cell(cell) for cell in rows[heading.header][:width]], True
    titles = heading.first_row - table.has_header
    table.facts = {"header": table.has_header, "skipped_lines": lines[: heading.first_row] if titles else []}
    if titles and heading.header is not None:
        table.facts["skipped_lines"].remove(lines[heading.header])
    return table


def _from_workbook(source: Source, is_usual: Callable[[Row], bool], dialect: Dialect) -> Table:
    """Without `--sheet`, the one sheet with usual column names, or else the only one that holds a table."""
    from sparsebandit.formats.tables.workbook import read_sheets

    sheets = read_sheets(source, dialect.sheet, decimal_mark(dialect.decimal) or ".")
    heads = {title: _head(iter([sheet.rows]))[:2] for title, sheet in sheets.items()}
    tables = [title for title, (rows, _) in heads.items() if sum(extent(row) > 1 for row in rows) > 1]
    named = [title for title in tables or heads if find_heading(*heads[title], is_usual, None).named]
    titles = named or tables or list(sheets)
    if len(titles) > 1:
        listed = ", ".join(map(shown, titles))
        raise InputError(f"{source.name} has tables on the sheets {listed}. Choose one with `sheet=`.")
    table = _from_blocks(source.name, iter([sheets[titles[0]].rows]), is_usual, dialect)
    table.facts = {"format": "xlsx", "sheet": titles[0], **table.facts}
    first_rows = heads[titles[0]][1][: len(table.facts["skipped_lines"]) + table.has_header]
    top = max(first_rows, default=0)  # the last line of the header and the titles
    for column, lines in sheets[titles[0]].uncomputed.items():
        if lines := [line for line in lines if line > top]:
            table.uncomputed[column] = lines
    return table


def _without_margin(table: Table) -> Table:
    """Drop nameless empty columns on the left."""
    for _ in range(min(len(table.columns) - 1, 100)):
        if (table.has_header and table.columns[0]) or 0 in table.uncomputed or not table.blank(0).all():
            break
        table.cells = table.cells[1:]
        table.columns = table.columns[1:] if table.has_header else table.columns[:-1]
        table.uncomputed = {column - 1: lines for column, lines in table.uncomputed.items()}
    return table


def _check_uncomputed(table: Table, totals: list[int]) -> None:
    """A formula with no value is an error once its column is used, or at once if it would be lost."""
    kept, found, table.uncomputed = (
        set(table.lines.tolist()) if table.uncomputed else (),
        table.uncomputed,
        {},
    )
    for column, all_lines in found.items():
        if lines := [line for line in all_lines if line not in totals]:
            lost = [line for line in lines if line not in kept or column >= len(table.columns)]
            if lost:
                raise uncomputed_error(table.name, lost[0], "a cell")
            table.uncomputed[column] = lines


def _finish(table: Table, dialect: Dialect) -> Table:
    """What every kind of table goes through, once it is in columns."""
    table.decimal = decimal_mark(dialect.decimal)
    table.declared_roles, types = (dialect.declared(table, option) for option in ("roles", "types"))
    table.declared_types = {table.column(name, "`types=`"): kind for name, kind in types.items()}
    table, totals = without_totals(table)
    _check_uncomputed(table, totals)
    if totals or not table.is_typed:
        table.facts["skipped_lines"] = table.facts.get("skipped_lines", []) + totals
    if skipped := table.facts.get("skipped_lines"):
        unit = "row" if table.is_typed else "line"
        caution(f"{table.name}: skipped titles or totals on {unit} {', '.join(map(str, skipped))}.")
    return table


def parse_frame(frame: Any, dialect: Dialect) -> Table:
    table = frame_table(frame)
    dialect.check_applies(table.name, "no file", ["header"] if dialect.header else [])
    return _finish(table, dialect)


def parse_table(
    source: Source, is_usual: Callable[[Row], bool], dialect: Dialect, blanks: bool = True
) -> Table:
    """`is_usual` says whether a row has the column names that this kind of table tends to have."""
    if source.binary_format == "parquet":
        from sparsebandit.formats.tables.parquet import read_parquet

        dialect.check_applies(source.name, "a Parquet file", ["header"] if dialect.header else [])
        return _finish(read_parquet(source), dialect)
    if source.binary_format == "npz":
        raise InputError(f"{source.name} holds NumPy arrays, not a table. Save it as CSV or Parquet.")
    if source.binary_format == "xlsx":
        dialect.check_applies(source.name, "a workbook", ["sheet", "header"])
        return _finish(_without_margin(_from_workbook(source, is_usual, dialect)), dialect)
    dialect.check_applies(source.name, "text", ["delimiter", "header"])
    source.decode(dialect.encoding)
    if dialect.delimiter is None:
        refuse_as_table(source)
    source.data = with_doubled_quotes(source.data)
    syntax = find_syntax(source, dialect.delimiter, dialect.comments, blanks)
    text = starts_quoted(source.data), syntax.delimiter
    names = [] if dialect.header is False else commented_names(source.data, syntax.delimiter)
    if names and (is_usual(names) or not blanks or names[0] == "#"):
        table = _from_blocks(
            source.name, split(source, syntax), is_usual, replace(dialect, header=None), text
        )
        if not table.has_header and len(names) == len(table.columns):
            table.columns, table.has_header, table.facts["header"] = names, True, True
    else:
        table = _from_blocks(source.name, split(source, syntax), is_usual, dialect, text)
    table.facts = {"format": "text", "delimiter": delimiter_name(syntax.delimiter), **table.facts}
    return _finish(_without_margin(table), dialect)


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
    if is_frame(path):
        return parse_frame(path, dialect)
    names = {
        key(name)
        for name in (*expect, *(dialect.roles or ()), *(dialect.types or ()))
        if not str(name).isdigit()
    }
    source = path if isinstance(path, Source) else archives.open_source(path)
    return parse_table(
        source,
        lambda row: any(key(cell) in names or (cell and is_named(cell, *usual)) for cell in row[:1000]),
        dialect,
        blanks,
    )
