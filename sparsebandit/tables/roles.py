"""Gives each column of a table its role, in three steps, and checks the spellings in a column of ids.

1. What the user declared wins.
2. Otherwise a column takes a role only on plain evidence: a usual name, or being the only one that can serve.
3. Where two readings are plausible, the table is refused, and the message gives the option for each.

Every reader of tables goes through `Roles`, and every header name that means something is listed here.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse, product
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.tables.cells import starts_with
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import CODES, MISSING
from sparsebandit.tables.table import Table

_ANY = "(?:.* )?"
_ID = "s?(?: ?(?:id|ids|name|no|nr|number|key|code|hash))?"
_RUN = "run|trial|exp|expt|experiment|sample|row|entry|record|serial|test|case|line|well|vial|job"
_EVENT = "transaction|txn?|order|event|session|invoice|request|payment|purchase|message|review|impression"
_FIRST = "source|src|from|sender|payer|caller|follower|citing|parent|origin|orig|start|head"
_SECOND = "target|tgt|trg|dst|to|receiver|recipient|payee|callee|followee|followed|cited|child|dest"
_SECOND += "|destination|end|tail"
_DEED = "(?:page ?)?view|play|click|visit|listen|purchase|order|stream|download|call|message|trip|transaction"
_NODE = "(?:node|vertex|user|item|page)? ?(?:id|name|label)?"
# Each is matched against a name's words in lower case, without a unit in brackets.
_NAMES = {
    "index": r"|index|level 0|unnamed \d+(?: \d+)?",
    "made up": r"|\d+|(?:v|f|c|x|column) ?\d+",  # as pandas, R, NumPy, Spark and polars name columns
    "node": "(?:node|vertex|item)s?(?: ?id)?|ids?",
    "identifier": rf"{_ANY}(?:u{{0,2}}id|guid|ids|key|barcode|zip|postcode)"
    rf"|.*(?:user|item|visitor|name|place|{_EVENT})id",
    "counter": rf"(?:{_RUN})(?: ?(?:no|nr|num|number|name|order|index|idx|code))?|no|nr|idx|number|name|node"
    "|(?:std|standard) ?order|(?:cas|catalog|catalogue|lot|part) (?:no|nr|number)",
    "code": f"{_ANY}(?:(?:zip|post|postal|area)? ?code|zip|mcc|fips|naics|sic)",
    "numbering": f"{_ANY}(?:index|idx|entry|row|no|nr|number|name|order|rank|ranking|position|serial)",
    "note": f"{_ANY}(?:note|comment|remark)s?|status|description|observations?|reference",
    "label": f"{_ANY}(?:type|kind|label|class|category|relation(?:ship)?|predicate|event|action|currency"
    "|clusters?)",
    "time": f"{_ANY}(?:time ?stamp|date ?time|date|time|epoch|created|updated|ts|dt|at|on|when|day|year"
    "|month|week|hour|step|ms)|t|(?:time ?stamp|date|time|unix).*",
    "moment": "time ?stamp|time|date|ts|t|step",
    "deed": f"{_ANY}(?:event|action|activity|behaviou?r|interaction|feedback|reaction|swipe|status|type)",
    "past": r"\w+ed|start|end",  # `clicked` may say whether, or when
    "event": f"(?:{_EVENT}){_ID}",
    "graph end": rf"{_NODE} ?(?:source|src|from|target|tgt|trg|dst|to|start|end|follow\w+|cit\w+) ?{_NODE}"
    r"|.*(?:\d|\b[ab])|[uvij]|row|col|column|node|neighbou?r|friend|[nm] (?:name|id)",
    "stem": ".*(?:id|name|label|node|vertex|user|item|page|gene|protein|person|author|word|city).*"
    "|ip|address|account",
    "weight": f"{_ANY}(?:edge)?weights?(?: .*)?|wt?",
    "similarity": "similarity|sim|strength|affinity",
    "value": "value|score",
    "count": f"counts?|cnt|n|times|freq|frequency|quantity|qty|(?:{_DEED}) ?count"
    f"|(?:(?:n|num|number of) )?(?:{_DEED})s",
    "tally": f"{_ANY}(?:count|cnt|freq|frequency|quantity|qty)|(?:n|num|number of) .*",  # of something else
    "amount": f"{_ANY}(?:price|amount|amt|revenue|total|spend|cost|fee|discount|balance)(?: .*)?|unitprice",
    "distance": f"{_ANY}(?:distance|dist|length|km|miles|duration|seconds|minutes|latency|delay)(?: .*)?",
    "user": f"(?:user|user pseudo|customer|reviewer){_ID}|uid",
    "person": f"{_ANY}(?:user|customer|account|client|member|reader|listener|visitor|buyer|person"
    f"|student|player|viewer|shopper|employee|author){_ID}",
    "item": f"(?:item|movie|product|book|node){_ID}",
    "thing": f"{_ANY}(?:item|movie|product|book|sku|asin|isbn|article|song|track|artist|video|film|ad|title"
    f"|stock|game|business|merchant|course|recipe|album|paper|post|url){_ID}",
    "device": f"{_ANY}(?:device|ip|card|phone|email|address|tag|group){_ID}",
    "rating": "(?:rating|score|star|reward)s?",
    "feedback": "(?:(?:is|was|has|my|user|review|book|movie|star) )?(?:rating|score|stars|overall|grade|vote"
    "|click|clicked|liked?|purchased|converted)|label|y|target|outcome|response",
    "reward": "rewards?|value|score|outcome|y",
    "result": f"{_ANY}(?:yield|result|reward|outcome|response|conversion|selectivity|purity|accuracy|loss"
    "|score|fitness|objective)s?|ee|y|target",
    "sequence": ".*(?:seq|variant|genotype|peptide|combo|protein).*|.*[dr]na",
    "axis": r"[xyz]|easting|northing|\D*\d+",
    "latitude": ".*lat(?:itude)?(?: .*)?",
    "longitude": ".*(?:lon|lng|long|longitude)(?: .*)?",
}
_ENDS = [re.compile(f"({_NODE}|.* )({words})({_NODE}| .*)") for words in (_FIRST, _SECOND)]
_TWINS = [re.compile(rf"(\D{{2,}}?) ?({last})()") for last in ("1|a", "2|b")]
_PAIRS = "u v, i j, row col, row column, node neighbor, node neighbour, user friend, nname mname, nid mid"
_PAIRS += ", subject object"
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _NAMES.items()}
SIDES = ("user", "person"), ("item", "thing", "device")
"""The names of the two kinds of thing that a log joins."""
_MEASURES = ("count", "tally", "amount", "distance", "time", "weight", "similarity", "value", "rating")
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


def _by_stem(side: re.Pattern[str], words: list[str]) -> dict[str, int]:
    """The columns named like one end, by the rest of their names. Of two, the word listed first counts."""
    found = [(match, column) for column, name in enumerate(words) if (match := side.fullmatch(name))]
    found.sort(key=lambda pair: re.split(r"\W+", side.pattern).index(pair[0][2]), reverse=True)
    return {re.sub(r"\W", "", match[1] + match[3]): column for match, column in found}


def named_ends(names: Sequence[str], usual: bool = False) -> list[list[tuple[int, int]]]:
    """The pairs of columns that are named like an edge's two ends, in lists of falling certainty.

    `usual` leaves out those that could be an edge's ids, such as CDK1 and CDK2.
    """
    words = [_words(name) for name in names[:100]]
    pairs: dict[str, tuple[int, int]] = {}
    keys = {key(name): column for column, name in enumerate(words)}
    for patterns in (_TWINS, _ENDS):
        first, second = (_by_stem(side, words) for side in patterns)
        pairs |= {stem: (first[stem], second[stem]) for stem in first if stem in second}
    pairs = {stem: p for stem, p in pairs.items() if f"{stem}0" not in keys and not is_named(stem, "label")}
    fixed = [(keys[a], keys[b]) for a, b in map(str.split, _PAIRS.split(", ")) if a in keys and b in keys]
    users, items = ([i for i, name in enumerate(words) if is_named(name, side[0])] for side in SIDES)
    lone = list(product(first.values(), second.values())) if len(first) == 1 == len(second) else []
    return [
        [pairs[stem] for stem in ("", "id", "nodeid", "node") if stem in pairs][:1],
        [pair for stem, pair in pairs.items() if stem.endswith("id")],
        [pair for stem, pair in pairs.items() if is_named(stem, "stem")] + fixed,
        [*product(users, items), *lone],
        [] if usual else list(pairs.values()),
    ]


def listed(words: Iterable[str], last: str = "and") -> str:
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


class Roles:
    """The roles of a table's columns. It starts with the declared ones, and a reader adds what is evident.

    `allowed` are the roles of this kind of table, beside `note`, which is for a column to leave alone.
    """

    def __init__(self, table: Table, allowed: Sequence[str] = ()) -> None:
        self.table, self._head = table, table.head()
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
        return [column for column in self.free if self.is_named(column, *meanings)]

    def is_named(self, column: int, *meanings: str) -> bool:
        table = self.table
        return is_named(table.columns[column], *meanings) if table.has_header else "made up" in meanings

    def take(self, role: str, *tiers: Sequence[int], argument: str | None = None) -> int | None:
        """The one column with this role: as declared, or else from the first tier that has a free one."""
        tiers = (self.of(role), *([c for c in tier if c not in self.given] for tier in tiers))
        if len(found := next(filter(None, tiers), [])) > 1:
            table, few = self.table, found[:4]
            options = [f"`{argument}={table.choice(c)!r}`" if argument else self.option(c, role) for c in few]
            problem = f"{listed(map(table.label, few))} could each be the {role}."
            raise InputError(f"{table.name}: {problem} Pass {listed(options, 'or')}.")
        self.given |= dict.fromkeys(found, role)
        return found[0] if found else None

    def is_bookkeeping(self, column: int) -> bool:
        """Whether its name or its cells show that a column is no reward and no similarity."""
        return self.is_named(column, "index", *NO_SIMILARITY) or self.holds_times(column)

    def is_distinct(self, column: int) -> bool:
        return len(pc.unique(self._head.cells[column])) == len(self._head)

    def is_counter(self, column: int) -> bool:
        """Whether the cells count the rows, from 0 or 1."""
        values = self._head.integers(column)
        return values is not None and len(values) > 3 and values[0] in (0, 1) and all(np.diff(values) == 1)

    def holds_ids(self, column: int) -> bool:
        """Whether its first cells are text or whole numbers, and no dates."""
        odd = pc.match_substring_regex(self._head.strings(column), f"^(?:{FRACTION}|{DATE.pattern}|)$")
        return self._head.integers(column) is not None or 2 * np.sum(np.asarray(odd)) < len(odd)

    def holds_times(self, column: int) -> bool:
        """Dates as text, or else numbers that fit a calendar, under no name or under that of a time."""
        cells = [cell for cell in self._head.text(column) if cell not in MISSING]
        if not cells or not all(re.fullmatch(r"\d+(?:\.\d+)?(?:e\+\d+)?", cell) for cell in cells):
            return bool(cells) and all(map(DATE.fullmatch, cells))
        values = np.array(cells, dtype=np.float64)
        low, high, steps = values.min(), values.max(), np.diff(values)
        elapsed = high > 86_400 and len(steps) > 5 and steps.min() >= 0 and np.median(steps) > 0
        fits = elapsed or any(start <= low and high <= end for start, end in _CALENDARS)
        return bool(fits) and self.is_named(column, "made up", "time", "past")

    def id_columns(self, wanted: int) -> list[int]:
        """The free columns that could name the things in a row, without the unlikelier if enough remain."""
        columns = [c for c in self.free[:100] if not self.is_named(c, "note", *_MEASURES)]
        columns = list(filter(self.holds_ids, columns))
        row_ids = set(self.named("identifier")).difference(self.named(*SIDES[0], *SIDES[1]))
        for is_unlikely in (
            lambda column: self.is_named(column, "index", "label", "feedback"),
            lambda column: self.is_named(column, "event", "counter"),
            lambda column: self.is_counter(column) and self.table.has_header,
            lambda column: column in row_ids and self.is_distinct(column),
            lambda column: len(pc.unique(self.table.cells[column][:20_000])) == 1 and len(self.table) > 10,
            self.holds_times,
        ):
            if len(columns) > wanted and len(likelier := list(filterfalse(is_unlikely, columns))) >= wanted:
                columns = likelier
        return columns

    def option(self, column: int, role: str) -> str:
        """The advice that declares a role."""
        return f"`roles={{{self.table.choice(column)!r}: {role!r}}}`"

    def doubt(self, column: int, evidence: str, **readings: str) -> InputError:
        """Step 3. `readings` says, for each role, when it would be the right one."""
        advice = " ".join(f"If {case}, pass {self.option(column, role)}." for role, case in readings.items())
        return InputError(f"{self.table.name}: {self.table.label(column)} {evidence}. {advice}")


def differ_only_in_case(words: Sequence[str]) -> bool:
    """Whether words that are equal in lower case are likely to be one. Co and CO, or aXb and aXB, are two."""
    odd = [w for w in words if w not in (w.lower(), w.upper(), w.title(), w.capitalize())]
    return len(words[0]) > 2 and len(odd) < 2


def respelled(table: Table, columns: Sequence[int]) -> Table:
    """With one spelling for what is surely one id: 7.0 among whole numbers, or an accent in two forms."""
    cells = {c: integers for c in columns if (integers := table.integers(c)) is not None}
    texts = {c: table.cells[c] for c in columns if c not in cells and c not in table.declared_types}
    texts = {column: given for column, given in texts.items() if given.type == pa.string()}
    unusual = (pc.unique(given.filter(pc.invert(pc.string_is_ascii(given)))) for given in texts.values())
    wide = {text for part in unusual for text in part.to_pylist()}
    if twice := [text for text in wide if text != (usual := normalize("NFC", text)) and usual in wide]:
        composed = pa.array([normalize("NFC", text) for text in twice])
        for column, given in texts.items():
            cells[column] = pc.coalesce(composed.take(pc.index_in(given, pa.array(twice))), given)
    return table.with_cells(cells)


def _twins(ids: Any) -> list[tuple[int, int]]:
    plain = pc.utf8_lower(ids if pc.all(pc.string_is_ascii(ids)).as_py() else pc.utf8_normalize(ids, "NFKC"))
    odd = pc.or_(pc.ends_with(plain, "."), pa.array(starts_with(plain, "0123456789")))
    variant = r"^0*(\d+)(?:\.0|[,. ](\d{3}))?$|^(.{3,})\.$"
    usual = pc.replace_substring_regex(plain.filter(odd), variant, r"\1\2\3")
    plain = pc.replace_with_mask(plain, odd, usual)
    if plain.equals(ids) or pc.count_distinct(plain).as_py() == len(ids):
        return []
    codes = pc.dictionary_encode(plain).indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    pairs = [(order[i], order[i + 1]) for i in np.flatnonzero(np.diff(codes[order]) == 0)[:1000]]
    words = {pair: ids.take(list(pair)).to_pylist() for pair in pairs}
    return [pair for pair, w in words.items() if w[0].lower() != w[1].lower() or differ_only_in_case(w)]


def check_ids(
    table: Table, columns: Sequence[int], ids: Any, linked: Callable[..., bool] | None = None
) -> None:
    """`ids` are the columns' distinct ids. `linked(pairs)` says whether the data tell such twins apart."""
    if ids.dtype != object or table.declared_types.keys() & columns:
        return

    def refusal(node: str, problem: str) -> InputError:
        column, row = next((c, r) for c in columns if (r := pc.index(table.strings(c), node).as_py()) >= 0)
        option = f"`types={{{table.choice(column)!r}: 'text'}}`"
        return table.error(row, f"{shown(node)} in {table.label(column)} {problem} If not, pass {option}.")

    texts = pa.array(ids, pa.string())
    marks = texts.filter(is_mark := pc.is_in(texts, pa.array(sorted(MISSING)))).to_pylist()
    for mark in marks:
        rest = texts.filter(pc.invert(is_mark))
        numbered = r"^(?:0|[1-9]\d*)(?:\.0)?$" + r"|^\D+\d+$" * (len(rest) > 20)
        if pc.all(pc.match_substring_regex(rest, numbered)).as_py() or mark not in (*CODES - {"None"}, "nan"):
            raise refusal(mark, "seems to stand for a missing id. If so, remove such rows.")
    for text in texts.filter(pc.match_substring(texts, "E+"))[:1].to_pylist():
        if re.fullmatch(r"\d[.,]\d+E\+\d\d", text):
            raise refusal(text, "seems to be a long id that a spreadsheet rounded. If so, export it as text.")
    if (twins := _twins(texts)) and not (linked and linked(twins)):
        one, other = ids[list(twins[0])]
        raise refusal(one, f"may be the same as {shown(other)}. If so, spell them alike.")
    lists = texts.filter(pc.match_substring_regex(texts, "[;|,].*[;|,]")) if linked else texts[:0]
    for text in lists[:1].to_pylist():
        if set(re.findall(r"[^\[\]{};|,'\s]+", text)) <= set(ids) and text[0] != "(":
            raise refusal(text, "seems to list several nodes. If so, give each edge a row.")
    if ids[0][0] in "([" and not set(")]") & set(ids[0]):
        raise refusal(ids[0], "looks like part of a tuple. If so, put quotes around each id.")
