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
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import MISSING
from sparsebandit.formats.tables.table import Table

_ANY = "(?:.* )?"
_ID = "s?(?: ?(?:id|ids|name|no|nr|number|key|code|hash))?"
_RUN = "run|trial|exp|expt|experiment|sample|row|entry|record|serial|test|case|line|well|vial|job"
_EVENT = "transaction|txn?|order|event|session|invoice|request|payment|purchase|message|review|impression"
_FIRST = "source|src|from|origin|start|head|parent|sender|follower|citing|subject|caller|payer"
_SECOND = "target|tgt|trg|dst|dest|destination|to|end|tail|child|receiver|recipient|followee|followed|cited"
_SECOND += "|object|callee|payee"
_NODE = "(?:node|vertex|user|item|page)? ?(?:id|name|label)?"
# Each is matched against a name's words in lower case, without a unit in brackets.
_NAMES = {
    "index": r"|index|level 0|unnamed \d+(?: \d+)?",
    "made up": r"|\d+|(?:v|f|c|x|column) ?\d+",  # as pandas, R, NumPy, Spark and polars name columns
    "node": "(?:node|vertex|item)s?(?: ?id)?|ids?",
    "identifier": rf"{_ANY}(?:u{{0,2}}id|guid|ids)|.*(?:user|item|visitor|name|place|{_EVENT})id",
    "counter": rf"(?:{_RUN})(?: ?(?:no|nr|num|number|name|order|index|idx|code))?|no|nr|idx|number|name|node"
    "|order|rank|(?:std|standard) ?order|(?:cas|catalog|catalogue|lot|part) (?:no|nr|number)",
    "numbering": f"{_ANY}(?:index|idx|entry|row|no|nr|number|name|order|rank|ranking|position|serial)",
    "note": f"{_ANY}(?:note|comment|remark)s?|status|description|observations?|reference",
    "label": f"{_ANY}(?:type|kind|label|class|category|relation(?:ship)?|predicate|event|action|currency)",
    "time": f"{_ANY}(?:time ?stamp|date ?time|date|time|epoch|created|updated|ts|dt|at|on|when|day|year"
    "|month|week|hour|step|ms)|t|(?:time ?stamp|date|time|unix).*",
    "past": r"\w+ed",  # `clicked` may say whether, or when
    "event": f"(?:{_EVENT}){_ID}",
    "graph end": rf"{_NODE} ?(?:source|src|from|target|tgt|trg|dst|to|start|end|follow\w+|cit\w+) ?{_NODE}"
    r"|.*(?:\d|\b[ab])|[uvij]|row|col|column|node|neighbou?r|friend|[nm] (?:name|id)",
    "weight": f"{_ANY}(?:edge)?weights?(?: .*)?|wt?",
    "similarity": "similarity|sim|strength|affinity",
    "value": "value|score",
    "count": f"{_ANY}(?:count|cnt|freq|frequency|quantity|qty|(?:page)?views|plays|playcount|clicks|visits"
    "|listens|purchases|orders|streams|downloads)|counts|n|times|(?:n|num|number of) .*",
    "amount": f"{_ANY}(?:price|amount|amt|revenue|total|spend|cost|fee|discount|balance)(?: .*)?|unitprice",
    "distance": f"{_ANY}(?:distance|dist|length|km|miles|duration|seconds|minutes|latency|delay)(?: .*)?",
    "user": f"(?:user|customer|reviewer){_ID}|uid",
    "person": f"{_ANY}(?:user|customer|account|client|member|reader|listener|visitor|buyer|person){_ID}",
    "item": f"(?:item|movie|product|book|node){_ID}",
    "thing": f"{_ANY}(?:item|movie|product|book|sku|asin|isbn|article|song|track|artist|video|film|ad|title"
    f"|stock|game|business|merchant){_ID}",
    "device": f"{_ANY}(?:device|ip|card|phone|email|address|tag|group){_ID}",
    "rating": "(?:rating|score|star|reward)s?",
    "feedback": f"{_ANY}(?:rating|score|stars|overall|grade|vote|click|clicked|liked?|purchased|converted)",
    "reward": "rewards?|value|score|outcome|y",
    "result": f"{_ANY}(?:yield|result|reward|outcome|response|conversion|selectivity|purity|accuracy|loss"
    "|score|fitness|objective)s?|ee|y|target",
    "sequence": ".*(?:seq|variant|genotype|peptide|combo|protein).*|.*[dr]na",
    "axis": r"[xyz]|\D*\d+",
    "latitude": f"{_ANY}lat(?:itude)?(?: .*)?",
    "longitude": f"{_ANY}(?:lon|lng|long|longitude)(?: .*)?",
}
_ENDS = [re.compile(f"({_NODE}|.* )(?:{words})({_NODE}| .*)") for words in (_FIRST, _SECOND)]
_TWINS = [re.compile(rf"(\D{{2,}}?) ?[{last}]()") for last in ("1a", "2b")]
_PAIRS = "u v, i j, row col, row column, node neighbor, node neighbour, user friend, nname mname, nid mid"
_USUAL_TWIN = re.compile(
    ".*(?:id|name|label|node|vertex|user|item|page|gene|protein|person|author|word|city).*"
)
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _NAMES.items()}
NO_SIMILARITY = ("event", "identifier", "note", "label", "count", "amount", "distance", "time", "numbering")
FRACTION = r"[-+]?\d*(?:\.\d*[1-9]\d*|,\d?[1-9]|,\d{4,})(?:[eE][-+]?\d+)?"  # 1,001 may be a whole number
# Years, days such as 20250312, and Unix times from 1973 to 2128 in seconds or their thousandths.
_CALENDARS = [(1900, 2100), (19000101, 21001231), *((1e8 * unit, 5e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]
DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})(?:[T ,]+\d\d?:\d\d.*)?"
)


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    """`visitorId`, `Visitor_ID` and `visitor id (hashed)` are all `visitor id`."""
    name = unicodedata.normalize("NFKC", name[:200])
    name = re.sub(r"(?<=\S)\s*(?:\(.*\)|\[.*\])\s*$", "", "" if name == "...1" else name)
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().casefold()


def is_named(name: str, *meanings: str) -> bool:
    """Whether a column's name is a usual one for any of these things."""
    return any(_PATTERNS[meaning].fullmatch(_words(name)) for meaning in meanings)


def named_ends(names: Sequence[str], usual: bool = False) -> list[list[tuple[int, int]]]:
    """The pairs of columns that are named like an edge's two ends, in lists of falling certainty.

    `usual` leaves out those that could be an edge's ids, such as CDK1 and CDK2.
    """
    words, pairs = [_words(name) for name in names[:100]], []
    for patterns in (_ENDS, _TWINS):
        first, second = (
            {re.sub(r"\W", "", m[1] + m[2]): i for i, name in enumerate(words) if (m := side.fullmatch(name))}
            for side in patterns
        )
        pairs.append({stem: (first[stem], second[stem]) for stem in first if stem in second})
    plain = [pairs[0][stem] for stem in ("", "id", "nodeid", "node") if stem in pairs[0]][:1]
    twins = [(stem, pair) for each in pairs for stem, pair in each.items()]
    twins = [(s, pair) for s, pair in twins if f"{s}0" not in map(key, words) and not is_named(s, "label")]
    keys = [*map(key, words)]
    others = [
        (keys.index(a), keys.index(b)) for a, b in map(str.split, _PAIRS.split(", ")) if {a, b} <= {*keys}
    ]
    users, items, starts, ends = (
        [i for i, name in enumerate(words) if pattern.fullmatch(name)]
        for pattern in (_PATTERNS["user"], _PATTERNS["item"], *_ENDS)
    )
    return [
        plain,
        [pair for stem, pair in twins if stem.endswith("id") and (not usual or _USUAL_TWIN.fullmatch(stem))],
        [pair for stem, pair in twins if _USUAL_TWIN.fullmatch(stem)] + others,
        [*product(users, items), *product(starts, ends)],
        [] if usual else [pair for _, pair in twins],
    ]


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

    def __init__(self, table: Table, allowed: Sequence[str] | None) -> None:
        self.table = table
        self.given: dict[int, str] = {}
        for name, role in table.declared_roles.items():
            if allowed and role not in (*allowed, "note"):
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

    def take(self, role: str, *tiers: Sequence[int], argument: str | None = None) -> int | None:
        """The one column with this role: as declared, or else from the first tier that has a free one."""
        tiers = (self.of(role), *([c for c in tier if c not in self.given] for tier in tiers))
        if len(found := next(filter(None, tiers), [])) > 1:
            options = [
                f"`{argument}={self.table.choice(c)!r}`" if argument else self.option(c, role)
                for c in found[:4]
            ]
            raise InputError(
                f"{self.table.name}: {listed(map(self.table.label, found[:4]))} could each be the {role}. "
                f"Pass {listed(options, 'or')}."
            )
        self.given |= dict.fromkeys(found, role)
        return found[0] if found else None

    def meaning(self, column: int) -> str | None:
        """What a column is, if its name or its cells show that it is no reward and no similarity."""
        if self.is_index(column):
            return "index"
        if self.holds_times(column):
            return "time"
        name = self.table.columns[column]
        return next((kind for kind in NO_SIMILARITY if self.table.has_header and is_named(name, kind)), None)

    def is_index(self, column: int) -> bool:
        return self.table.has_header and is_named(self.table.columns[column], "index") and column < 3

    def is_unnamed(self, column: int) -> bool:
        return not self.table.has_header or is_named(self.table.columns[column], "made up")

    def holds_ids(self, column: int) -> bool:
        """Whether its first cells are text or whole numbers, and no dates."""
        if (head := self.table.head()).integers(column) is not None:
            return True
        cells = head.strings(column)
        share = pc.mean(pc.match_substring_regex(cells, f"^(?:{FRACTION}|{DATE.pattern}|)$").cast(pa.int8()))
        return bool((share.as_py() or 0) < 0.5)

    def holds_times(self, column: int) -> bool:
        """Dates as text, or else numbers that fit a calendar, under no name or under that of a time."""
        cells = [cell for cell in self.table.head().text(column) if cell not in MISSING]
        if cells and all(map(DATE.fullmatch, cells)):
            return True
        named = not self.is_unnamed(column)
        if not cells or (named and not is_named(self.table.columns[column], "time", "past")):
            return False
        if not all(re.fullmatch(r"\d+(?:\.\d+)?(?:e\+\d+)?", cell) for cell in cells):
            return False
        values = np.array(cells, dtype=np.float64)
        low, high, steps = values.min(), values.max(), np.diff(values)
        elapsed = high > 86_400 and len(steps) > 5 and steps.min() >= 0 and np.median(steps) > 0
        return bool(elapsed or any(start <= low and high <= end for start, end in _CALENDARS))

    def id_columns(self, wanted: int) -> list[int]:
        """The free columns that could name the things in a row, without the unlikelier if enough remain."""
        measures = self.named(
            "note", "count", "amount", "distance", "time", "weight", "similarity", "value", "rating"
        )
        columns = [column for column in self.free[:100] if column not in measures and self.holds_ids(column)]
        numbering = [c for c in columns if c in self.named("event", "counter") or is_counter(self.table, c)]
        for is_unlikely in (
            self.is_index,
            self.named("label", "feedback").__contains__,
            lambda column: column in numbering and self.table.has_header,
            lambda column: self.table.columns[column].lower() in ("id", "uuid", "guid"),
            lambda column: len(pc.unique(self.table.cells[column])) == 1,
            self.holds_times,
        ):
            likelier = [column for column in columns if not is_unlikely(column)]
            columns = likelier if len(likelier) >= wanted else columns
        return columns

    def option(self, column: int, role: str) -> str:
        """The advice that declares a role."""
        return f"`roles={{{self.table.choice(column)!r}: {role!r}}}`"

    def doubt(self, column: int, evidence: str, **readings: str) -> InputError:
        """Step 3. `readings` says, for each role, when it would be the right one."""
        advice = " ".join(f"If {case}, pass {self.option(column, role)}." for role, case in readings.items())
        return InputError(f"{self.table.name}: {self.table.label(column)} {evidence}. {advice}")
