"""What `suggest` returns for a file or a graph."""

import html
from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from typing import Any

from sparsebandit import numerals
from sparsebandit.escaping import for_terminal
from sparsebandit.output import PathLike

_SHOWN = 100  # in a notebook


@dataclass(eq=False, repr=False)
class Suggestions(list[dict[str, Any]]):
    """The picks, best first, as a list of dicts that end with the predictions. A notebook shows a table.

    - `rows`: the position of each pick in the table, or among the graph's nodes, from 0.
    - `columns`: how each column of the table or the features was understood, or why it was left out.
    - `summary`: counts of the `results` and `candidates`, the `method` that chose, and `notes` in words.
      For a table, `best` lists the results within the limits that no other beats, and `best_rows` their
      positions.
    """

    picks: InitVar[Iterable[dict[str, Any]]]
    rows: list[int]
    columns: dict[str, str]
    summary: dict[str, Any]
    predictions: tuple[str, ...] = ("mean", "sd")
    to_fill: tuple[str, ...] = ()
    sources: tuple[PathLike, ...] = ()

    def __post_init__(self, picks: Iterable[dict[str, Any]]) -> None:
        self.extend(picks)

    def rounded(self) -> list[dict[str, Any]]:
        """The picks, with six digits of each prediction."""
        return [pick | {name: float(f"{pick[name]:.6g}") for name in self.predictions} for pick in self]

    def texts(self) -> list[list[str]]:
        """The names of the columns and then each pick, as people read them."""

        def text(name: str, value: Any) -> str:
            if value is None or value != value:
                return ""
            return numerals.number(value) if name in self.predictions else str(value)

        return [list(self[0]), *([text(*cell) for cell in pick.items()] for pick in self)] if self else [[]]

    def save(self, path: PathLike) -> None:
        """Write the picks as xlsx or CSV, ready to fill in. It never replaces an input, or results."""
        from sparsebandit.tables.writing import check_table_output, save_records

        check_table_output(path, self.sources)
        save_records(path, self.rounded(), self.to_fill)

    def _repr_html_(self) -> str:
        def marked(name: str, texts: Iterable[str]) -> str:
            # A notebook would typeset what stands between dollar signs, unless they are in separate elements.
            safe = (html.escape(for_terminal(text)).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{name}>{text}</{name}>" for text in safe)

        head, *rows = self.texts()
        body = "".join(f"<tr>{marked('td', row)}</tr>" for row in rows[:_SHOWN])
        notes = [f"The first {_SHOWN} of {len(rows):,} picks."] * (len(rows) > _SHOWN) + self.summary["notes"]
        table = f"<table><thead><tr>{marked('th', head)}</tr></thead><tbody>{body}</tbody></table>"
        return table + marked("p", notes)
