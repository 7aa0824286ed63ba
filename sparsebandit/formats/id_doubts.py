"""Ids are kept exactly as written. These checks say when an edge list's ids look unintended."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from sparsebandit.formats.listing import Listing
from sparsebandit.formats.numbers import is_number
from sparsebandit.formats.source import shown
from sparsebandit.formats.table import Table

_COMPARED_IDS = 100_000
_WHOLE_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?e\+\d\d")


def stray_text(table: Table, ends: tuple[int, int], listing: Listing) -> Iterator[str]:
    """One word or `12.0` among integer ids makes all of them text."""
    sample = listing.ids[:: max(1, len(listing.ids) // 1000)]
    if 2 * sum(map(is_number, sample)) > len(sample):
        for end in ends:
            plain = pc.match_substring_regex(table.strings(end), r"^-?[0-9]+$")
            if (row := pc.index(plain, False).as_py()) >= 0:
                cell, line = shown(table.cell(row, end)), table.line(row)
                yield f"Ids are kept as text, since {cell} on line {line} is not a plain integer."
                return


def twins(listing: Listing) -> Iterator[str]:
    """Ids that differ only in case, Unicode form or the spelling of a number."""
    seen: dict[str, str] = {}
    for node in listing.ids.tolist() if len(listing.ids) <= _COMPARED_IDS else ():
        plain = unicodedata.normalize("NFKC", node).casefold().replace("’", "'")
        plain = f"{float(plain):.15g}" if _WHOLE_FLOAT.fullmatch(plain) else plain
        if (other := seen.setdefault(plain, node)) != node:
            yield f"{shown(other)} and {shown(node)} are two nodes. If they are one, spell them alike."
            return


def unseen_header(listing: Listing) -> Iterator[str]:
    """A first row that could be the graph's size, or unusual column names above text ids."""
    first = [listing.sources[0], listing.targets[0]]
    ends, nodes, edges = listing.ids[first].tolist(), len(listing.ids), len(listing.sources)
    advice = "was read as an edge. If it is a header, pass --header."
    if listing.ids.dtype != object:
        if ends[1] == edges - 1 > 5 and nodes - 2 <= ends[0] <= nodes:
            yield f"The first row, which could be the counts of nodes and edges, {advice}"
        return
    uses = sum(np.count_nonzero(rows == row) for rows in (listing.sources, listing.targets) for row in first)
    if uses == 2 and edges >= nodes - 2 > 2:
        yield f"The first row, {', '.join(map(shown, ends))}, {advice}"
