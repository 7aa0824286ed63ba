"""The evidence for the roles in a log: its user, its item, and perhaps a reward and a time."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.roles import Roles, listed
from sparsebandit.formats.tables.table import Table

USUAL = ("user", "item", "rating", "identifier")
_CLICK = (
    "(?i)^(?:$|(?:page|item|product)?.?(?:view|click|cart|add|buy|purchase|order|transaction|checkout|pv|fav|like"
    "|play|watch|read|listen|visit|open|save|share|wish|download|follow|comment|paid|complete|deliver|ship))"
)


def assign_roles(roles: Roles) -> None:
    table = roles.table
    for role, tiers in (("user", ("user", "person")), ("item", ("item", "thing"))):
        named = [roles.named(tier) for tier in tiers]
        ids = [[column for column in tier if roles.is_named(column, "identifier")] for tier in named]
        roles.take(role, ids[0], named[0], ids[1], named[1], argument=f"{role}_column")
    wanted = [role for role in ("user", "item") if not roles.of(role)]
    if not wanted or roles.named("made up") == roles.free:
        found = [column for column in roles.free if table.columns[column]][: len(wanted)]
    else:
        found = roles.id_columns(len(wanted))
    if len(found) != len(wanted):
        raise InputError(
            f"{table.name}: cannot tell which column holds the {listed(wanted, 'and which the')}. "
            f"{table.listing()} Pass {listed(f'`{role}_column=`' for role in wanted)}."
        )
    if len(wanted) == 2 and not roles.is_named(found[0], "made up"):
        one, other = (f"`user_column={table.choice(column)!r}`" for column in found)
        raise InputError(f"{table.name}: cannot tell the users from the items. Pass {one} or {other}.")
    roles.given |= zip(found, wanted, strict=True)
    (user,), (item,) = roles.of("user")[:1], roles.of("item")[:1]
    times, plain = list(filter(roles.holds_times, roles.free)), roles.named("moment")
    roles.take("time", [column for column in times if column in plain][:1], times[:1], plain[:1])
    numeric = [c for c in roles.free if c not in times and table.is_numeric(c, or_truth=True)]
    varied = [column for column in numeric if len(pc.unique(table.cells[column][:20_000])) > 1]
    unknown = [column for column in varied if not roles.is_bookkeeping(column)]
    unknown = [c for c in unknown if not (roles.is_named(c, "tally") or _describes(table, c, user))]
    feedback = [column for column in numeric if roles.is_named(column, "feedback")]
    # Clicks are a count, unless the log also lists what was shown in vain.
    feedback += [c for c in numeric if table.columns[c].lower() == "clicks" and "0" in table.text(c)]
    third = [c for c in unknown[:1] if roles.is_named(c, "made up") and _is_like_ratings(table.numbers(c))]
    third = [c for c in third if not (_describes(table, c, item) and len(pc.unique(table.cells[c])) > 10)]
    if roles.take("reward", roles.named("rating"), feedback, third, argument="rating_column") is None:
        _check_clicks(roles, unknown, [c for c in roles.named("deed", "feedback") if c not in numeric])
        roles.take("count", [column for column in numeric if roles.is_named(column, "count")][:1])


def _describes(table: Table, column: int, key: int) -> bool:
    """Whether a column is the same in all rows of each user or item, as an age or a price is."""
    keys, cells = (table.cells[c][:20_000].to_pylist() for c in (key, column))
    return len(set(zip(keys, cells, strict=True))) == len(set(keys)) <= len(keys) / 2


def _is_like_ratings(values: NDArray[np.float64]) -> bool:
    """Unlike counts, they lie on a short scale, whose lowest step is seldom the most common."""
    return bool(values.max() <= 100 and not (values.min() == 1 == np.median(values) and len(values) > 20))


def _check_clicks(roles: Roles, unknown: list[int], events: list[int]) -> None:
    table = roles.table
    if unknown:
        notes = {table.choice(column): "note" for column in unknown}
        raise InputError(
            f"{table.name}: {table.label(unknown[0])} may hold ratings. If so, pass "
            f"`rating_column={table.choice(unknown[0])!r}`. If each row is a click, pass `roles={notes}`."
        )
    for column in events:
        row = pc.index(pc.match_substring_regex(table.strings(column), _CLICK), False).as_py()
        if row >= 0 and not _describes(table, column, roles.of("item")[0]):
            problem = f"{shown(table.cell(row, column))} in {table.label(column)} may be no click."
            remedy = (
                f"Remove such rows, or add rewards. If it is a click, pass {roles.option(column, 'note')}."
            )
            raise table.error(row, f"{problem} {remedy}")
