"""Works out a text table's delimiter, and whether its `#word` lines are comments."""

import re
from collections import Counter
from itertools import islice

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.source import Source, empty
from sparsebandit.formats.tables.cells import BLANKS, Syntax, line_end_after
from sparsebandit.formats.tables.numbers import SPREADSHEET_ERROR, is_number

_DELIMITERS = ["\t", ";", ",", "::", "|"]
_NAMES = {"tab": "\t", "blanks": BLANKS, "comma": ",", "semicolon": ";", "space": BLANKS, "\\t": "\t"}
_LINE = re.compile(rb"[^\r\n]+")
_QUOTED = re.compile(r'"[^"]*"')
_SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_MARKED_LINE = re.compile(rb"[#%](?<![^\r\n].)[^ \t\r\n#%][^\r\n]*")
_NUMBER = rb"[-+]?[\d.]++(?:[eE][-+]?\d++)?"
_WORD_VECTOR = re.compile(rb"\S++(?:[ \t]%s)++[ \t]*" % _NUMBER)
# A line of several names, of R's name for a bare vector, or of one name above numbers. Else it is a title.
_QUOTED_START = re.compile(
    rb'(?:(?:"[^"\r\n]*"[ \t,;]?){2,}|"x")[\r\n]+"|"[^"\r\n]*"[\r\n]+"[^"]*"[ \t,;][^"]'
)


def delimiter_name(delimiter: str) -> str:
    return next((name for name, value in _NAMES.items() if value == delimiter), delimiter)


def _sample(text: bytes) -> list[str]:
    """The first lines, with quoted text masked. Those that may be comments count only if all are such."""
    found = (match[0][:100_000].decode(errors="ignore") for match in islice(_LINE.finditer(text), 2000))
    lines = [_QUOTED.sub("q", line) for line in found if line.strip()]
    return ([line for line in lines if line.lstrip()[0] not in "#%"] or lines)[:200]


def _blanks_fit_better(lines: list[str], delimiter: str) -> bool:
    rows = [line.split() for line in lines]
    words = [word for row in rows for word in row]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    if delimiter == "\t":  # columns aligned with several tabs, or numbers between both tabs and spaces
        uneven = len({line.rstrip().count("\t") for line in lines}) > 1
        return uneven or all(map(is_number, words)) or all("\t\t" in line for line in lines)
    if delimiter == ",":  # decimal commas
        decimal = all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", word) for word in words if "," in word)
        return decimal and (len(rows[0]) > 2 or is_number(rows[-1][0]) or "," not in lines[0])
    return delimiter != ";" and not any(w.startswith(delimiter) or w.endswith(delimiter) for w in words)


def _guess_delimiter(lines: list[str], blanks: bool) -> str:
    def agreement(delimiter: str) -> int:
        if not any(delimiter in line.strip() for line in lines):
            return 0
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return counts.total() + max(counts.values())

    best = max(_DELIMITERS, key=agreement)
    # The later lines decide, since a title may fill the first ones.
    later = lines[len(lines) // 2 :]
    if agreement(best) and 2 * sum(best in line for line in later) >= len(later):
        return BLANKS if blanks and _blanks_fit_better(lines, best) else best
    if blanks and any(len(line.split()) > 1 for line in later):
        return BLANKS
    return best if agreement(best) and best in lines[0] else "\t"


def _has_marked_ids(source: Source, lines: list[str], delimiter: str) -> bool:
    """Whether lines such as `#python,#rust` are data. Where that cannot be told, ask."""
    text = source.data
    last_mark = max(text.rfind(b"#"), text.rfind(b"%"))
    if last_mark < 0:
        return False
    gap = None if delimiter == BLANKS else delimiter
    later = [line.split(gap) for line in lines[len(lines) // 2 :]]
    like_rows = [
        match
        for match in islice(_MARKED_LINE.finditer(text, 0, line_end_after(text, last_mark)), 10_000)
        if len(_QUOTED.sub("q", match[0].decode()).split(gap)) == len(later[-1])
    ]
    for match in like_rows:
        if error := re.match(f"#N/A|{SPREADSHEET_ERROR.pattern}", match[0].decode()):
            raise source.error_at(match.start(), f"{error[0]} is a spreadsheet's error, not an id. Mend it.")
    if not like_rows or all(is_number(row[0].strip()) for row in later):
        return False
    between = rb"[ \t]" if gap is None else re.escape(gap.encode()) + b" ?"
    first_plain = re.search(rb"(?<![^\r\n])[^#%\s]", text)
    if not first_plain or re.search(between + rb"[#%][^\s#%]", text):
        return True
    if like_rows[-1].start() < first_plain.start():
        return False
    doubtful = next(match for match in like_rows if match.start() > first_plain.start())
    raise source.error_at(
        doubtful.start(),
        f"{shown(doubtful[0].decode())} could be a comment or a row. "
        "Pass `comments=True` to skip such lines, or `comments=False` to read them.",
    )


def _word_vector_delimiter(text: bytes) -> str | None:
    """GloVe and word2vec write a word and its numbers unquoted, and `"` or `#` is a word like any other.

    Gives their delimiter if the lines are such, and one of the words would be misread.
    """
    lines = [match[0] for match in islice(_LINE.finditer(text), 1, 50) if match[0].strip()]
    widths = {len(line.split()) for line in lines}
    if len(widths) != 1 or not all(map(_WORD_VECTOR.fullmatch, lines)):
        return None
    if 2 * sum(is_number(line.split()[0].decode()) for line in lines) > len(lines):
        return None
    count = widths.pop() - 1
    numbers = rb"(?:[ \t]%s){%d}[ \t]*(?![^\r\n])" % (_NUMBER, count)
    # Each pattern starts with its one character, which a search finds at the speed of memory.
    words = [rb'"(?<![^\r\n].)[^"\s]*+', rb"#(?<![^\r\n].)", rb"%(?<![^\r\n].)"][: 3 if count > 1 else 1]
    if any(re.search(word + numbers, text) for word in words):
        return "\t" if b"\t" in lines[0] and b" " not in lines[0] else BLANKS
    return None


def commented_names(text: bytes, delimiter: str) -> list[str]:
    """The last comment above the rows, if it could name their columns.

    SNAP and `numpy.savetxt` write headers so, and a first name such as `% catalyst` or `#` looks like one.
    """
    last = (leading_comments(text).strip().splitlines() or [b""])[-1].decode()
    if delimiter == BLANKS:
        names = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", last) else r"\s+", last.lstrip("#% \t"))
    else:
        last = re.sub(rf"^#+ *(?=[^ {re.escape(delimiter)}])", "", last)
        names = [name.strip(' "') for name in last.split(delimiter if delimiter in last else None)]
    width = len(_sample(text)[-1].split(None if delimiter == BLANKS else delimiter))
    return names if len(names) == width > 1 and not any(map(is_number, names)) else []


def leading_comments(text: bytes) -> bytes:
    return re.match(rb"(?:[#%][^\r\n]*+\s*+)*+", text)[0]  # type: ignore[index]


def find_syntax(source: Source, delimiter: str | None, comments: bool | None, blanks: bool = True) -> Syntax:
    """`blanks=False` is for a list whose entries may hold spaces. Excel's `sep=` line is used and removed."""
    quoted = _QUOTED_START.match(source.data) is not None
    if quoted and re.search(rb'\\"\w', source.data):  # R escapes a quote so, which is no valid CSV
        source.data = source.data.replace(b'\\"', b'""')
    if declared := _SEPARATOR_LINE.match(source.data):
        delimiter, source.data = delimiter or declared[1].decode(), source.data[declared.end() :]
    may_be_words = not comments and _NAMES.get(delimiter or "space", delimiter) in (BLANKS, "\t")
    if may_be_words and (found := _word_vector_delimiter(source.data)):
        return Syntax(found, literal=True, quoted_names=quoted)
    if not (lines := _sample(source.data)):
        raise empty(source.name)
    delimiter = _guess_delimiter(lines, blanks) if delimiter is None else _NAMES.get(delimiter, delimiter)
    if not delimiter or not delimiter.isascii() or re.search(r'[\w"\r\n]', delimiter):
        raise InputError(
            f"`delimiter={shown(delimiter)}` cannot be used. Give tab, blanks, or a sign like ';'."
        )
    marked_ids = _has_marked_ids(source, lines, delimiter) if comments is None else not comments
    return Syntax(delimiter, marked_ids=marked_ids, quoted_names=quoted)
