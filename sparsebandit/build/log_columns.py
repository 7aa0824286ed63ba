"""The evidence for the roles in a log: its user, its item, and perhaps a reward and a time."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.roles import Roles, listed

USUAL = ("user", "item", "rating", "identifier")
_NO_CLICK = r"(?i)^(?:impression|shown|skip|dislike|unlike|hide|remove|return|refund|cancel|downvote)"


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
    roles.given |= zip(found, wanted, strict=True)
    times, plain = list(filter(roles.holds_times, roles.free)), roles.named("moment")
    roles.take("time", [column for column in times if column in plain][:1], times[:1], plain[:1])
    numeric = [c for c in roles.free if c not in times and table.is_numeric(c, or_truth=True)]
    varied = [column for column in numeric if len(pc.unique(table.cells[column][:20_000])) > 1]
    unknown = [column for column in varied if not roles.is_bookkeeping(column)]
    feedback = [column for column in numeric if roles.is_named(column, "feedback")]
    # Clicks are a count, unless the log also lists what was shown in vain.
    feedback += [c for c in numeric if table.columns[c].lower() == "clicks" and "0" in table.text(c)]
    third = [c for c in unknown[:1] if roles.is_named(c, "made up") and _is_like_ratings(table.numbers(c))]
    if roles.take("reward", roles.named("rating"), feedback, third, argument="rating_column") is None:
        _check_clicks(roles, unknown, [column for column in roles.named("label") if column not in numeric])
        roles.take("count", [column for column in numeric if roles.is_named(column, "count")][:1])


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
        if (row := pc.index(pc.match_substring_regex(table.strings(column), _NO_CLICK), True).as_py()) >= 0:
            problem = f"{shown(table.cell(row, column))} in {table.label(column)} seems to be no click."
            remedy = (
                f"Remove such rows, or add rewards. If it is a click, pass {roles.option(column, 'note')}."
            )
            raise table.error(row, f"{problem} {remedy}")
