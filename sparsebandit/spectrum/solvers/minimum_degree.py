"""Approximate minimum degree ordering (Amestoy, Davis and Duff), which gives up once it passes a budget.

An eliminated node becomes an element: the list of the nodes that it joins into a clique. A live node's
list holds its elements, then its remaining neighbours. Nodes with equal lists merge, and `weight` counts
them. All lists live in `pool`, and new ones are appended; pages never reached cost nothing.
"""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel, strict_inner

Table = NDArray[np.int32]

# A node's fields share a cache line. NEXT and PREVIOUS chain the nodes of one degree; while a node is out
# of that chain they hold its hash chain and its hash. MEMBER and LAST chain the nodes merged into it.
START, LENGTH, ELEMENTS, WEIGHT, DEGREE, NEXT, PREVIOUS, MEMBER, LAST = range(9)
FIELDS = 9
_DEAD = 0  # the mark of an absorbed element


@kernel
def minimum_degree(
    node: Table,
    pool: Table,
    used: int,
    heads: Table,
    mark: NDArray[np.int64],
    order: Table,
    budget: float,
    cancelled: NDArray[np.bool_],
) -> int:
    """Order the nodes of weight 1 and return their number, or -1 past the budget of operations.

    `heads` (2, n + 1) starts at -1 and `mark` (n,) at 1.
    """
    n, live = len(node), 0
    by_degree, by_hash = heads[0], heads[1]
    for v in range(n):
        if node[v, WEIGHT]:
            live += 1
            _link(node, by_degree, v)
    done = least = 0
    stamp, operations = np.int64(2), 0.0
    while done < live:
        while by_degree[least] < 0:
            least += 1
        pivot = np.int64(by_degree[least])
        _unlink(node, by_degree, pivot)
        if used + live - done > len(pool) or cancelled[0]:
            return -1

        # The new element: the union of the pivot's elements and neighbours, flagged by a negative weight.
        first, size = used, 0
        node[pivot, WEIGHT] = 0
        own, elements = node[pivot, START], node[pivot, ELEMENTS]
        for slot in range(elements + 1):
            begin, end = own + elements, own + node[pivot, LENGTH]
            if slot < elements:
                e = pool[own + slot]
                begin, end = node[e, START], node[e, START] + node[e, LENGTH]
                mark[e] = _DEAD
            for p in range(begin, end):
                u = np.int64(pool[p])
                if node[u, WEIGHT] > 0:
                    size += node[u, WEIGHT]
                    node[u, WEIGHT] = -node[u, WEIGHT]
                    pool[used] = u
                    used += 1
                    _unlink(node, by_degree, u)

        # mark[e] - stamp becomes the weight of element e outside the new one.
        for q in range(first, used):
            u = np.int64(pool[q])
            for p in range(node[u, START], node[u, START] + node[u, ELEMENTS]):
                e = pool[p]
                if mark[e] != _DEAD:
                    mark[e] = (mark[e] if mark[e] >= stamp else stamp + node[e, DEGREE]) + node[u, WEIGHT]

        for q in range(first, used):
            u = np.int64(pool[q])
            operations += 8 * node[u, LENGTH]  # hubs make the ordering itself slow
            if _prune(node, pool, mark, stamp, u, pivot):
                slot = node[u, PREVIOUS]
                node[u, NEXT], by_hash[slot] = by_hash[slot], u
            else:  # no neighbour outside the element: it goes with the pivot
                size += node[u, WEIGHT]
                _merge(node, pivot, u)
        node[pivot, WEIGHT] = 0
        stamp += n + 1
        for q in range(first, used):
            if node[pool[q], WEIGHT] < 0:
                stamp = _merge_twins(node, pool, by_hash, mark, stamp, np.int64(node[pool[q], PREVIOUS]))

        member, height = pivot, float(size)
        while member >= 0:
            order[done] = member
            done, operations = done + 1, operations + height * height
            member, height = np.int64(node[member, MEMBER]), height + 1
        if operations + float(size) ** 3 / 3 > budget:
            return -1

        end, used = used, first
        for q in range(first, end):
            u = np.int64(pool[q])
            weight = -node[u, WEIGHT]
            if weight > 0:
                node[u, WEIGHT] = weight
                node[u, DEGREE] = min(node[u, DEGREE] + size, live - done) - weight
                least = min(least, node[u, DEGREE])
                _link(node, by_degree, u)
                pool[used] = u
                used += 1
        node[pivot, START], node[pivot, LENGTH], node[pivot, DEGREE] = first, used - first, size
    return done


@strict_inner
def _link(node: Table, by_degree: Table, v: int) -> None:
    head = by_degree[node[v, DEGREE]]
    node[v, NEXT], node[v, PREVIOUS], by_degree[node[v, DEGREE]] = head, -1, v
    if head >= 0:
        node[head, PREVIOUS] = v


@strict_inner
def _unlink(node: Table, by_degree: Table, v: int) -> None:
    after, before = node[v, NEXT], node[v, PREVIOUS]
    if after >= 0:
        node[after, PREVIOUS] = before
    if before >= 0:
        node[before, NEXT] = after
    else:
        by_degree[node[v, DEGREE]] = after


@strict_inner
def _merge(node: Table, keeper: int, v: int) -> None:
    node[node[keeper, LAST], MEMBER] = v
    node[keeper, LAST] = node[v, LAST]
    node[keeper, WEIGHT] += node[v, WEIGHT]
    node[v, WEIGHT] = 0


@strict_inner
def _prune(node: Table, pool: Table, mark: NDArray[np.int64], stamp: int, v: int, pivot: int) -> bool:
    """Put the pivot in v's list in place of all that it covers. False if nothing else is left."""
    begin = np.int64(node[v, START])
    to, outside, total = begin, 0, 0
    for p in range(begin, begin + node[v, ELEMENTS]):
        e = pool[p]
        if mark[e] > stamp:
            pool[to] = e
            to, outside, total = to + 1, outside + mark[e] - stamp, total + e
        else:
            mark[e] = _DEAD
    boundary = to
    for p in range(begin + node[v, ELEMENTS], begin + node[v, LENGTH]):
        u = pool[p]
        if node[u, WEIGHT] > 0:
            pool[to] = u
            to, outside, total = to + 1, outside + node[u, WEIGHT], total + u
    if to == begin:
        return False
    pool[to] = pool[boundary]  # there is room: the pivot, or an element that it absorbed, was in the list
    pool[boundary] = pivot
    node[v, ELEMENTS], node[v, LENGTH] = boundary - begin + 1, to - begin + 1
    node[v, DEGREE], node[v, PREVIOUS] = min(node[v, DEGREE], outside), total % min(len(node), 4093)
    return True


@strict_inner
def _merge_twins(
    node: Table, pool: Table, by_hash: Table, mark: NDArray[np.int64], stamp: int, slot: int
) -> int:
    """Merge the nodes of one hash chain that have equal lists. Returns the next unused stamp."""
    v = np.int64(by_hash[slot])
    by_hash[slot] = -1
    while v >= 0 and node[v, NEXT] >= 0:
        length = node[v, LENGTH]
        for p in range(node[v, START], node[v, START] + length):
            mark[pool[p]] = stamp
        before, u = v, np.int64(node[v, NEXT])
        while u >= 0:
            matched = 0
            if node[u, LENGTH] == length:
                while matched < length and mark[pool[node[u, START] + matched]] == stamp:
                    matched += 1
            if matched == length:
                _merge(node, v, u)
                node[before, NEXT] = node[u, NEXT]
            else:
                before = u
            u = np.int64(node[u, NEXT])
        v, stamp = np.int64(node[v, NEXT]), stamp + 1
    return stamp
