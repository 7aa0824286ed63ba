"""A map of the graph for a page, with the trials on it.

Two eigenvectors alone make a poor map: on a social graph they put nearly all nodes on one spot. So a fixed
sample of nodes, the landmarks, is laid out by t-SNE on all the eigenvectors, and any other node goes among
its nearest landmarks. The cost does not grow with the graph, and a node keeps its place in later reports.
"""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from sparsebandit import numerals
from sparsebandit.plots.page import tag
from sparsebandit.plots.page_chart import legend
from sparsebandit.spectrum import Basis

Points = NDArray[np.floating]
Rows = NDArray[np.int64]

_LANDMARKS = 800
_NEIGHBOURS = 12
_ROUNDS, _EARLY_ROUNDS = 240, 80
_ANCHORS = 4
_BLOCK = 2048


def _directions(vectors: Points, eigenvalues: Points, rows: Rows) -> Points:
    """Smooth eigenvectors count most. A row's length mostly tells its node's degree, so it is dropped."""
    roughness = (eigenvalues - eigenvalues[0]) / (np.ptp(eigenvalues) or 1.0)
    points = vectors[rows] * np.exp(-3 * roughness)
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)


def _nearest(points: Points, landmarks: Points, count: int) -> tuple[Rows, Points]:
    """Each point's `count` nearest landmarks, nearest first, and their squared distances. In so many
    dimensions, SciPy's KDTree is slower (benchmarks/test_page.py)."""
    lengths, found, distances = np.square(landmarks).sum(axis=1), [], []
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK]
        squares = np.square(block).sum(axis=1)[:, None] + lengths - 2 * block @ landmarks.T
        few = np.argpartition(squares, count - 1, axis=1)[:, :count]
        found.append(np.take_along_axis(few, np.take_along_axis(squares, few, 1).argsort(axis=1), 1))
        distances.append(np.take_along_axis(squares, found[-1], 1))
    return np.concatenate(found), np.maximum(np.concatenate(distances), 0)


def _tsne(points: Points, random: np.random.Generator) -> Points:
    """With equal affinity for each point's nearest neighbours, and the principal axes as the start."""
    count = len(points)
    affinity = np.zeros((count, count), dtype=np.float32)
    neighbours, _ = _nearest(points, points, min(count, 1 + min(_NEIGHBOURS, max(2, count // 8))))
    np.put_along_axis(affinity, neighbours, 1, axis=1)
    np.fill_diagonal(affinity, 0)
    affinity = (affinity + affinity.T) / (2 * affinity.sum() or 1)
    positions = (1e-3 * random.standard_normal((count, 2))).astype(np.float32)
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0][:, :2]
    positions[:, : axes.shape[1]] += axes
    velocity = np.zeros_like(positions)
    for turn in range(_ROUNDS):
        # Some is kept to the end, to hold long chains such as roads together. It would collapse a few points.
        exaggeration = 1 + (7 if turn < _EARLY_ROUNDS else 0.5) * count / _LANDMARKS
        lengths = np.square(positions).sum(axis=1)
        kernel = 1 / ((1 + lengths)[:, None] + lengths - (2 * positions) @ positions.T)
        np.fill_diagonal(kernel, 0)
        pull = (exaggeration * affinity - kernel / (kernel.sum() or 1)) * kernel
        force = pull @ positions - pull.sum(axis=1)[:, None] * positions
        velocity = 0.8 * velocity + count / exaggeration * force
        positions += velocity
    return positions.astype(np.float64)


def _scatter(rows: Rows) -> Points:
    """A fixed offset in the unit disc for each row, from a low-discrepancy sequence."""
    radius, turn = np.sqrt(rows * 0.7548776662466927 % 1), 2 * np.pi * (rows * 0.5698402909980532 % 1)
    return np.column_stack([radius * np.cos(turn), radius * np.sin(turn)])


def layout(vectors: Points, eigenvalues: Points, rows: Rows) -> Points:
    """The positions of `rows`, of shape (len(rows), 2), within the unit square."""
    random, n_nodes = np.random.default_rng(0), len(vectors)
    chosen = np.sort(random.choice(n_nodes, min(n_nodes, _LANDMARKS), replace=False))
    landmarks = _directions(vectors, eigenvalues, chosen)
    fixed = _tsne(landmarks, random)
    fixed -= fixed.mean(axis=0)
    fixed = fixed @ np.linalg.eigh(fixed.T @ fixed)[1][:, ::-1]  # the long side lies across the page
    span = np.ptp(fixed, axis=0)
    fixed = (fixed - fixed.min(axis=0) - span / 2) / np.maximum(span, max(0.5 * span.max(), 1e-9))
    if n_nodes <= _LANDMARKS:
        return 0.5 + 0.88 * fixed[rows]
    anchors, squares = _nearest(_directions(vectors, eigenvalues, rows), landmarks, _ANCHORS)
    spots = fixed[anchors]
    # An anchor on another part of the map would drag the node into the empty space between them.
    weights = (np.linalg.norm(spots - spots[:, :1], axis=2) < 0.08) / (squares + squares[:, 1:2] + 1e-12)
    positions = np.einsum("ra,rad->rd", weights / weights.sum(axis=1, keepdims=True), spots)
    return 0.5 + 0.88 * (positions + 0.022 * _scatter(rows))


_WIDTH, _HEIGHT = 1200, 900
_MOST_NODES, _MOST_TRIALS, _MOST_EDGES = 12_000, 30_000, 2_000
_BADGE = 48  # the room that a badge needs on a phone, in the map's units
_UNTRIED, _WAITING, _POOR, _MIDDLING, _GOOD = "#d5dae2", "#8f7bc4", "#5f7d9c", "#f0a92e", "#c8321a"


def badge(index: int, *, is_next: bool = False, **attributes: str) -> Element:
    """The best nodes are numbered and the next ones lettered, alike in the lists and on the map."""
    if is_next:
        return tag("span.badge.next", ascii_uppercase[index % 26], **attributes)
    return tag("span.badge", str(index + 1), **attributes)


def _dots(points: Points, colour: str, size: float) -> Element:
    spots = np.unique(points.round().astype(int), axis=0).tolist()
    path = "".join(f"M{x} {y}h0" for x, y in spots)
    return tag("path.dots", d=path, stroke=colour, stroke_width=f"{size:.1f}")


def _grades(rewards: Points, minimize: bool) -> list[tuple[NDArray[np.bool_], str, str]]:
    """The trials in groups by their rewards, worst first: each group's members, colour and label."""
    gains, grades = -rewards if minimize else rewards, [(np.isnan(rewards), _WAITING, "no result")]
    if len(levels := np.unique(known := gains[~np.isnan(gains)])):
        best = gains >= max(np.quantile(known, 0.9, method="higher"), levels[min(1, len(levels) - 1)])
        poor = levels[0] if len(levels) <= 3 else np.quantile(known, 0.5, method="lower")
        digits = numerals.digits_between(levels[0], levels[-1]) - 1
        groups = {_POOR: ~best & (gains <= poor), _MIDDLING: ~best & (gains > poor), _GOOD: best}
        for colour, members in groups.items():
            if members.any():
                ends = [numerals.number(end, digits) for end in np.sort(rewards[members])[[0, -1]]]
                grades.append((members, colour, f"reward {' to '.join(dict.fromkeys(ends))}"))
    return [grade for grade in grades if grade[0].any()]


def _badges(points: Points, badges: Sequence[Element]) -> Element:
    """Move each badge to the nearest free spot, and return the lines that tie the badges to their nodes."""
    turns = np.arange(1, 400)
    spiral = 0.4 * _BADGE * np.sqrt(turns + 4) * np.exp(2.39996j * turns)
    taken, path = list(points @ [1, 1j]), ""
    for home, element in zip(taken.copy(), badges, strict=True):
        spots = home + spiral
        room = np.minimum.reduce([spots.real, spots.imag, _WIDTH - spots.real, _HEIGHT - spots.imag]) * 2
        spot = spots[np.argmax(np.minimum(room, np.abs(spots[:, None] - taken).min(axis=1)) > 1.15 * _BADGE)]
        taken.append(spot)
        element.set("style", f"left:{100 * spot.real / _WIDTH:.1f}%;top:{100 * spot.imag / _HEIGHT:.1f}%")
        path += f"M{home.real:.0f} {home.imag:.0f}L{spot.real:.0f} {spot.imag:.0f}"
    return tag("path", d=path, stroke="#1c2430", stroke_width="1.2")


def graph_map(basis: Basis, tried: Rows, rewards: Points, minimize: bool, best: Any, coming: Any) -> Element:
    """`tried` and `rewards` have an entry for each trial. The nodes `best` and `coming`, which may have left
    the graph, get badges."""
    graph, random = basis.graph, np.random.default_rng(0)
    shown = random.permutation(len(tried))[:_MOST_TRIALS]
    sample = np.sort(random.choice(graph.n_nodes, min(graph.n_nodes, _MOST_NODES), replace=False))
    marked = graph.find_rows([*best, *coming])
    rows = np.concatenate([sample, tried[shown], marked[marked >= 0]])
    points = layout(basis.vectors, basis.eigenvalues, rows) * [_WIDTH, _HEIGHT]
    nodes, trials, marks = np.split(points, [len(sample), len(sample) + len(shown)])

    shapes, colours = [], [(_UNTRIED, "not tried")]
    if len(sample) == graph.n_nodes and graph.n_edges <= _MOST_EDGES:
        ends = np.column_stack(graph.adjacency.nonzero())
        lines = nodes[ends[ends[:, 0] < ends[:, 1]]].reshape(-1, 4)
        path = "".join("M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*line) for line in lines)
        shapes.append(tag("path", d=path, stroke="#e6e9ee", stroke_width="2"))
    shapes.append(_dots(nodes, _UNTRIED, size := np.clip(400 / np.sqrt(len(sample)), 6, 22)))
    size = max(0.8 * size, np.clip(300 / np.sqrt(len(shown) + 1), 4, 24))
    for members, colour, label in _grades(rewards, minimize):
        shapes.append(_dots(trials[members[shown]], colour, size))
        colours.append((colour, f"{label} ({members.sum():,})"))
    badges = [badge(index) for index in range(len(best))]
    badges += [badge(index, is_next=True) for index in range(len(coming))]
    badges = [one for one, row in zip(badges, marked, strict=True) if row >= 0]
    shapes += [_badges(marks, badges), _dots(marks, "#1c2430", 6)]
    keys = [(tag("svg.key.dot", _dots(np.array([[6, 7]]), colour, 10)), label) for colour, label in colours]
    keys += [(badge(0), "best so far")] if len(best) else []
    keys += [(badge(0, is_next=True), "next to try")] if len(coming) else []

    caption = "Nodes that are closely connected lie near each other. Directions and long distances mean "
    caption += "nothing. Where trials overlap, the better one is on top."
    if len(sample) < graph.n_nodes:
        caption += f" The grey dots are a random {len(sample):,} of the {graph.n_nodes:,} nodes."
    if len(shown) < len(tried):
        caption += f" A random {len(shown):,} of the {len(tried):,} trials are drawn."
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    drawing = tag("svg", *shapes, viewBox=box, role="img", aria_label="Map of the trials")
    return tag("figure", legend(keys), tag("div.map", drawing, *badges), tag("figcaption", caption))
