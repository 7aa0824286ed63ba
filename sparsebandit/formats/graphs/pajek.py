"""Pajek networks: `*Vertices`, then sections of edges, lists or a matrix."""

import re
from collections.abc import Iterator

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.builder import (
    CUT_SHORT,
    character,
    labelled,
    missing_line_end,
    numbered_ids,
    numbered_rows,
)
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import Edges, column_weights
from sparsebandit.formats.source import Source, line_error
from sparsebandit.formats.tables.cells import Block
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.table import Table, tabulate

Line = tuple[int, list[str]]  # its number and its words
_WORD = re.compile(r'"((?:\\"(?!\s|$)|[^"])*+)"|(\S+)')
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#x[0-9a-fA-F]{1,6}|quot|amp|apos|lt|gt);")
_RELATION = re.compile(r"([0-9]+):(.*)")
_EDGE_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")


def _label(word: str) -> str:
    """Pajek spells a line end as \\n and any character as &#NUMBER;. Other writers escape quotes."""
    text = word.replace('\\"', '"').replace("\\n", "\n")
    return _ENTITY.sub(character, text) if "&" in text else text


def _sections(source: Source) -> Iterator[tuple[str, Line, list[Line]]]:
    """Each section's name, its heading and its lines. What precedes the first heading has no name."""
    name, heading = "", (0, [""])
    body: list[Line] = []
    for line, raw in enumerate(source.data.splitlines(), 1):
        if (text := raw.decode().strip()) and not text.startswith("%"):
            words = [a or b for a, b in _WORD.findall(text)] if '"' in text else text.split()
            if words[0].startswith("*"):
                yield name, heading, body
                name, heading, body = words[0].lower().partition(":")[0], (line, words), []
            else:
                body.append((line, words))
    yield name, heading, body


def _table(source: Source, lines: list[Line], width: int) -> Table:
    rows = Block.of([words for _, words in lines], [line for line, _ in lines])
    return tabulate(source.name, [rows], width, 1, "")


def _matrix(source: Source, line: int, body: list[Line], count: int, first_mode: int) -> Iterator[Line]:
    """In a two-mode network, the rows are the `first_mode` nodes and the columns are the rest."""
    entries = [(place, [word]) for place, words in body for word in words]
    height, width = first_mode or count, count - first_mode
    if len(entries) != height * width:
        problem = f"the matrix has {len(entries):,} entries, not {height:,} by {width:,}."
        raise line_error(source.name, line, f"{problem} {CUT_SHORT}")
    for i in np.flatnonzero(_table(source, entries, 1).numbers(0)):
        yield entries[i][0], [str(1 + i // width), str(1 + first_mode + i % width), *entries[i][1]]


def _edge(words: list[str], notes: set[str]) -> list[str]:
    """Two nodes and a weight, without drawing attributes or times such as [1-5]."""
    has_weight = (len(words) == 3 and words[2][:1] != "[") or (len(words) > 3 and is_number(words[2]))
    weight = words[2] if has_weight else "1"
    if weight.startswith("-") and "c" in words[3::2]:
        notes.add("Minus signs beside drawing attributes were read as Pajek's dotted lines.")
        weight = weight[1:]
    return [*[*words, ""][:2], weight]


def read(source: Source, options: Options) -> Edges:
    ids, first_mode, has_edges, vertices = None, 0, False, []
    listed: list[Line] = []  # each with two nodes and a weight
    relations: set[str] = set()  # the numbers of a network's several kinds of edge
    notes: set[str] = set()
    for name, (line, heading), body in _sections(source):
        if name in ("*partition", "*vector", "*permutation", "*cluster") and has_edges:
            break  # a project file goes on with values for the nodes
        if name == "*vertices" and ids is None:
            if not re.fullmatch("[0-9]{1,30}( [0-9]{1,30})?", " ".join(heading[1:])):
                raise line_error(source.name, line, "*Vertices needs the number of nodes. Add it.")
            ids, first_mode = numbered_ids(source, int(heading[1])), int([*heading, "0"][2])
            vertices, body = body, []
        elif name in _EDGE_SECTIONS:
            has_edges = ids is not None  # before the nodes, it only names a relation
            relations.update(re.findall(r"^\S+? ?: ?([0-9]+)", " ".join(heading)))
            for _, words in body:
                if numbered := _RELATION.fullmatch(words[0]):
                    relations.add(numbered[1])
                    words[:] = [word for word in (numbered[2], *words[1:]) if word] or words
        elif name and (name != "*network" or ids is not None):
            raise line_error(source.name, line, f"{shown(heading[0])} is out of place. Give one network.")
        if ids is None:
            if body:
                break
        elif name == "*matrix" and (body or not relations):
            listed += _matrix(source, line, body, len(ids), first_mode)
        elif name.endswith("list"):
            listed += [(i, [words[0], end.removeprefix("-"), "1"]) for i, words in body for end in words[1:]]
        else:
            listed += [(i, _edge(words, notes)) for i, words in body]
    if ids is None or not has_edges:
        problem = f"{source.name} needs *Vertices, and then *Edges, *Arcs or *Matrix."
        raise InputError(f"{problem} It is cut short, or is not a Pajek file.")
    nodes, table = _table(source, [(i, words[:2]) for i, words in vertices], 2), _table(source, listed, 3)
    labels = dict(zip(numbered_rows(nodes, 0, len(ids)).tolist(), nodes.cells[1].to_pylist(), strict=True))
    edges = Edges(ids, numbered_rows(table, 0, len(ids)), numbered_rows(table, 1, len(ids)))
    edges.weights = None if options.unweighted else column_weights(table, 2)
    edges.notes = missing_line_end(source) + ([] if options.unweighted else list(notes))
    if len(relations) > 1:
        merged = f"The network's {len(relations)} relations are merged into one graph."
        edges.notes.append(f"{merged} If some do not mean likeness, remove them.")
    return labelled(edges, [_label(label) for _, label in sorted(labels.items())])
