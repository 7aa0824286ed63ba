"""The evidence for the roles in a log: its user, its item, and perhaps a reward and a time."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.roles import Roles, listed

USUAL = ("user", "item", "rating", "identifier")
_NO_CLICK = r"(?i)^(?:impression|shown|skip|dislike|unlike|hide|remove|return|refund|cancel|downvote)"


class LogColumns(NamedTuple):
    user: int
    item: int
    rating: int | None
    time: int | None
    events: int | None
    """Their count in each row. A row that counts none is no click."""


def find_columns(roles: Roles) -> LogColumns:
    table = roles.table
    for role, tiers in (("user", ("user", "person")), ("item", ("item", "thing"))):
        named = [roles.named(tier) for tier in tiers]
        ids = [[column for column in tier if column in roles.named("identifier")] for tier in named]
        roles.take(role, ids[0], named[0], ids[1], named[1], argument=f"{role}_column")
    if wanted := [role for role in ("user", "item") if not roles.of(role)]:
        unnamed = roles.named("made up") == roles.free
        found = [c for c in roles.free if not roles.is_named(c, "index")][: len(wanted)]
        found = found if unnamed else roles.id_columns(len(wanted))
        if len(found) != len(wanted):
            raise InputError(
                f"{table.name}: cannot tell which column holds the {listed(wanted, 'and which the')}. "
                f"{table.listing()} Pass {listed(f'`{role}_column=`' for role in wanted)}."
            )
        roles.given |= zip(found, wanted, strict=True)
    user, item = roles.take("user"), roles.take("item")
    assert user is not None and item is not None
    times = [column for column in roles.free if roles.holds_times(column)]
    plain = [
        c for c in roles.free if table.columns[c].lower() in ("timestamp", "time", "date", "ts", "t", "step")
    ]
    time = roles.take("time", [c for c in times if c in plain][:1], times[:1], plain[:1])
    rating = _find_rating(roles)
    counts = [column for column in roles.named("count") if table.is_numeric(column)]
    return LogColumns(user, item, rating, time, counts[0] if rating is None and len(counts) == 1 else None)


def _find_rating(roles: Roles) -> int | None:
    table = roles.table
    filled = [column for column in roles.free if not table.blank(column).all()]
    numeric = [column for column in filled if table.is_numeric(column, or_truth=True)]
    # A column that is the same throughout, such as clicked in a list of clicks, ranks nothing.
    numeric = [column for column in numeric if len(pc.unique(table.cells[column])) > 1]
    feedback = [
        column for column in roles.named("feedback") if column in numeric and not roles.holds_times(column)
    ]
    unknown = [column for column in numeric if not roles.is_bookkeeping(column)]
    # Clicks are a count, unless the log also lists what was shown in vain.
    shown_too = [c for c in numeric if table.columns[c].lower() == "clicks" and "0" in table.text(c)]
    third = [
        column
        for column in unknown[:1]
        if roles.is_named(column, "made up") and not _is_like_counts(roles, column)
    ]
    feedback += [
        c
        for c in roles.named("feedback")
        if c in filled and table.cell(0, c).lower() in ("0", "false") and c not in numeric
    ]
    tiers = roles.named("rating"), feedback, shown_too, third
    if (rating := roles.take("reward", *tiers, argument="rating_column")) is not None:
        return rating
    if unknown:
        notes = {table.choice(column): "note" for column in unknown}
        raise InputError(
            f"{table.name}: {table.label(unknown[0])} may hold ratings. If so, pass "
            f"`rating_column={table.choice(unknown[0])!r}`. If each row is a click, pass `roles={notes}`."
        )
    for column in (column for column in roles.named("label") if column in filled and column not in numeric):
        if (row := pc.index(pc.match_substring_regex(table.strings(column), _NO_CLICK), True).as_py()) >= 0:
            raise table.error(
                row,
                f"{shown(table.cell(row, column))} in {table.label(column)} seems to be no click. "
                "Remove such rows, or add a column of rewards. "
                f"If each row is a click, pass {roles.option(column, 'note')}.",
            )
    return None


def _is_like_counts(roles: Roles, column: int) -> bool:
    """Ratings lie on a short scale, and its lowest step is seldom the most common."""
    values = roles.table.numbers(column, blank=True)
    return bool(
        np.nanmax(values) > 100
        or (np.nanmin(values) == 1 and (values == 1).mean() > 0.5 and len(values) > 20)
    )
