"""Gives each column of a table its role, in three steps.

1. What the user declared wins.
2. Otherwise a column takes a role only on plain evidence: a usual name, or being the only one that can serve.
3. Where two readings are plausible, the table is refused, and the message gives the option for each.

Every reader of tables goes through `Roles`, and every header name that means something is listed here.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.table import Table

_UNIT_OF_WORK = "run|trial|exp|expt|experiment|sample|row|entry|record|serial|test|case|line|well|vial|job"
# Matched against a name's words in lower case, without a unit in brackets.
_NAMES = {
    "index": r"|index|level 0|unnamed \d+(?: \d+)?|index level \d+",
    "identifier": r"(?:.* )?(?:u{0,2}id|guid|ids)|.*(?:user|item|session|transaction|order|event|visitor)id",
    "counter": rf"(?:{_UNIT_OF_WORK})(?: ?(?:no|nr|num|number|name|order|index|idx|code))?|no|nr|idx|number"
    r"|name|node|order|rank|(?:std|standard) ?order|(?:cas|catalog|catalogue|lot|part) (?:no|nr|number)",
    "numbering": r".* (?:index|idx|entry|row|no|nr|number|name|order|rank|serial)",
    "sequence": r".*(?:seq|variant|genotype|peptide|combo|protein).*|.*[dr]na",
    "note": r"(?:.* )?(?:note|comment|remark)s?|status|description|observations?|reviewer|reference",
    "time": r"(?:.* )?(?:time ?stamp|date ?time|date|time|epoch|created|updated|ts|dt|at|on|when|day|year|ms)"
    r"|t|(?:time ?stamp|date|time) .*|unix.*",
    "result": r"(?:.* )?(?:yield|result|reward|outcome|response|conversion|selectivity|purity|accuracy|loss"
    r"|score|fitness|objective)s?|ee|y|target",
}
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _NAMES.items()}
DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})(?:[T ,]+\d\d?:\d\d.*)?"
)


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    """`visitorId`, `Visitor_ID` and `visitor id (hashed)` are all `visitor id`."""
    name = unicodedata.normalize("NFKC", name[:200])
    name = re.sub(r"(?<=\S)\s*(?:\(.*\)|\[.*\])\s*$", "", "" if name == "...1" else name)
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z][a-zA-Z])", " ", name)).strip().casefold()


def is_named(name: str, *meanings: str) -> bool:
    """Whether a column's name is a usual one for any of these things."""
    return any(_PATTERNS[meaning].fullmatch(_words(name)) for meaning in meanings)


def listed(words: Iterable[str], last: str = "and") -> str:
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


def is_counter(table: Table, column: int) -> bool:
    """Whether the cells count the rows, from 0 or 1."""
    values = table.integers(column)
    return (
        values is not None and len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    )


class Roles:
    """The roles of a table's columns. It starts with the declared ones, and a reader adds what is evident.

    `allowed` are the roles of this kind of table, beside `note`, which is for a column to leave alone.
    """

    def __init__(self, table: Table, allowed: Sequence[str]) -> None:
        self.table = table
        self.given: dict[int, str] = {}
        for name, role in table.declared_roles.items():
            if role not in (*allowed, "note"):
                raise InputError(
                    f"{shown(role)} in `roles=` is no role for a column of {table.name}. "
                    f"Give {listed([*allowed, 'note'], 'or')}."
                )
            self.declare(role, name, "`roles=`")

    def declare(self, role: str, choice: str | int | None, argument: str) -> int | None:
        """Step 1, for an argument that names a column, such as `target=`."""
        if choice is None:
            return None
        column = self.table.column(choice, argument)
        if (other := self.given.setdefault(column, role)) != role:
            raise InputError(
                f"{self.table.name}: {self.table.label(column)} cannot be both the {other} and the {role}. "
                f"Give {argument} another column."
            )
        return column

    @property
    def free(self) -> list[int]:
        return [column for column in range(len(self.table.columns)) if column not in self.given]

    def of(self, *roles: str) -> list[int]:
        return [column for column, role in self.given.items() if role in roles]

    def named(self, *meanings: str) -> list[int]:
        """The free columns that have a usual name for one of these things."""
        names = self.table.columns
        return [
            column for column in self.free if self.table.has_header and is_named(names[column], *meanings)
        ]

    def option(self, column: int, role: str) -> str:
        """The advice that declares a role."""
        name = self.table.columns[column]
        unique = self.table.has_header and name and self.table.columns.count(name) == 1
        return f"`roles={{{name if unique else self.table.number(column)!r}: {role!r}}}`"

    def doubt(self, column: int, evidence: str, **readings: str) -> InputError:
        """Step 3. `readings` says, for each role, when it would be the right one."""
        advice = " ".join(f"If {case}, pass {self.option(column, role)}." for role, case in readings.items())
        return InputError(f"{self.table.name}: {self.table.label(column)} {evidence}. {advice}")
