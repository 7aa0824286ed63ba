"""Rewards told by node, with no trial number. A file told twice looks just like a second observation, so each
row is first set against the rewards that it may be a copy of."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.campaign.records.outcomes import Outcomes
from sparsebandit.campaign.records.queries import STATE
from sparsebandit.campaign.records.settings import Settings
from sparsebandit.campaign.records.spreadsheets import as_number, garbled
from sparsebandit.campaign.records.users import add_user, find_user
from sparsebandit.campaign.store import Database
from sparsebandit.campaign.store.schema import plain_node
from sparsebandit.campaign.telling.sheet import FAILED, Entry, Sheet, TellCounts
from sparsebandit.graph import Graph
from sparsebandit.graph.ids import NodeId

Row = tuple[int, float]
"""A position in the sheet or a trial's number, and a reward."""
_NEW_OBSERVATIONS = "If the file holds only new observations, name it with `key=`."


class Nodes(NamedTuple):
    graph: Graph
    costs: NDArray[np.float64] | None
    unproven: Any = None
    """The features, if these are the first rewards. Known beforehand, they may have gone into a column."""


class _Past(NamedTuple):
    """One user's trials of one node."""

    by_state: dict[str, list[int]]
    copies: dict[str, list[Row]]
    """The rewards that a row may repeat, by their first 15 digits."""
    asked_since: int
    """Pending trials that were asked for after the last of those rewards had come."""


class Observations:
    def __init__(
        self,
        db: Database,
        settings: Settings,
        sheet: Sheet,
        nodes: Nodes,
        outcomes: Outcomes,
        counts: TellCounts,
    ) -> None:
        self._db, self._repeat, self._sheet, self._nodes = db, settings.repeat, sheet, nodes
        self._outcomes, self._counts = outcomes, counts
        self._groups: dict[tuple[str, NodeId], list[Row]] = defaultdict(list)
        self._rows: dict[NodeId, int] = {}
        self._notes: dict[int, dict[str, str]] = {}
        self._may_be_news = False

    def read(
        self, entries: list[Entry], notes: Callable[[Entry, NodeId], dict[str, str]]
    ) -> list[tuple[str, str, float]]:
        """Check the rows, and return the user, node and reward of those that are filled in."""
        names, content, default = set(), [], self._sheet.user
        rows = self._find_rows([entry.node for entry in entries])
        for entry, row in zip(entries, rows, strict=True):
            name, node = entry.user or default, plain_node(entry.node)
            if default and name != default:
                raise self._sheet.error(
                    entry.position, f"this row is for user {name!r}, not {default!r}. Leave out `user=`."
                )
            if name not in names:
                self._check_user(entry.position, name)
                names.add(name)
            if row >= 0:
                node = plain_node(self._nodes.graph.ids.item(row))
            elif absent := self._absent_node(entry, name):
                node, row = absent
            else:
                self._counts.unknown += 1
                continue
            if entry.reward is None:
                self._counts.blank += 1
            else:
                self._rows[node], self._notes[entry.position] = row, notes(entry, node)
                self._groups[name, node].append((entry.position, entry.reward))
                content.append((name, str(node), entry.reward))
        if self._nodes.unproven is not None:
            known = [(self._rows[node], row[1]) for (_, node), rows in self._groups.items() for row in rows]
            if known := [(row, reward) for row, reward in known if row >= 0 and reward != FAILED]:
                self._nodes.unproven.refuse_leaks(*map(np.array, zip(*known, strict=True)))
        return content

    def apply(self, told_before: bool, is_retry: bool) -> None:
        """`told_before` says that the very same rows have been told, and `is_retry` from this very file."""
        sheet = self._sheet
        self._may_be_news = self._repeat and not (is_retry or sheet.key or sheet.correct or sheet.hits)
        names = dict.fromkeys(name for name, _ in self._groups)
        self._counts.new_users = sum(not find_user(self._db, name) for name in names if name)
        users = {name: add_user(self._db, name).id for name in names}
        self._outcomes.expect(users.values())
        trials = self._trials_so_far(users)
        groups = [
            (users[name], node, rows, self._past(trials[name, node], told_before))
            for (name, node), rows in self._groups.items()
        ]
        # Where every row has a trial waiting for it, the rows are the answers, even if they equal old ones.
        answers = self._sheet.key is None and all(len(rows) <= past.asked_since for *_, rows, past in groups)
        waiting = 0
        for user, node, rows, past in groups:
            if answers and not self._sheet.correct:
                self._settle(user, node, rows, past)
            elif told_before and not self._sheet.correct:
                for row in rows:
                    self._count_repeat(node, row, past)
                waiting += bool(past.by_state["pending"])
            else:
                self._settle(user, node, self._news(user, node, rows, past, told_before), past)
        if self._counts.unchanged_by_node and not (sheet.key or sheet.correct):
            pending = f" Trials of {waiting:,} of their nodes are pending, and stay so." if waiting else ""
            warnings.warn(
                f"{self._counts.unchanged_by_node:,} of the rows without a trial number repeated earlier "
                f"ones.{pending} If such rows are new observations, tell just those with a new `key=`.",
                stacklevel=2,
            )

    def _find_rows(self, nodes: list[str]) -> list[int]:
        rows = self._nodes.graph.find_rows(nodes)
        if rows.min() < 0:
            from sparsebandit.formats.nodes.matching import match_ids

            rows = match_ids(nodes, self._nodes.graph)
        return list(rows.tolist())

    def _absent_node(self, entry: Entry, name: str) -> tuple[NodeId, int] | None:
        """A node that left with a rebase can still get its reward, and 7.0 is the number 7."""
        whole, _, zeros = entry.node.partition(".")
        spellings = [plain_node(entry.node)]
        if zeros and not zeros.strip("0") and isinstance(plain_node(whole), int):
            spellings.append(int(whole))
        query = "SELECT 1 FROM trials JOIN users ON user = users.id WHERE name = ? AND node = ?"
        for node in spellings:
            row = int(self._nodes.graph.find_rows([node])[0])
            if row >= 0 or self._db.execute(query, (name, str(node))).fetchone():
                return node, row
        if self._sheet.ignore_unknown:
            return None
        raise self._sheet.error(
            entry.position,
            f"node {entry.node!r} is not in the graph. Use the graph's own ids, kept as text in a "
            "spreadsheet, `rebase` onto a graph that has it, or skip it with `ignore_unknown=True`.",
        )

    @cached_property
    def _names_by_value(self) -> dict[object, str]:
        return {as_number(name): name for (name,) in self._db.execute("SELECT name FROM users ORDER BY id")}

    @cached_property
    def _garbled_names(self) -> dict[str, str]:
        names = self._db.execute("SELECT name FROM users")
        return {garbled(name): name for (name,) in names if not name.isascii()}

    def _check_user(self, position: int, name: str) -> None:
        """A reward filed under a new user by mistake would be lost to the right one in silence."""
        if find_user(self._db, name):
            return
        if not name and (other := self._db.execute("SELECT name FROM users ORDER BY id LIMIT 1").fetchone()):
            raise self._sheet.error(
                position,
                f"this campaign has users, such as {other[0]!r}. Add a user column, or give `user=`.",
            )
        if not name.isascii() and name in self._garbled_names:
            raise self._sheet.error(
                position,
                f"user {name!r} is new, and looks like {self._garbled_names[name]!r} as Excel garbles it. "
                "Mend the name, and open such files in Excel as UTF-8.",
            )
        value = as_number(name)
        if value is not None and (value in self._names_by_value or "E+" in name):
            like = self._names_by_value.get(value)
            raise self._sheet.error(
                position,
                f"user {name!r} is new, and looks like a spreadsheet's spelling of "
                f"{repr(like) if like else 'a long number'}. Keep the user column as text.",
            )

    def _trials_so_far(self, users: dict[str, int]) -> dict[tuple[str, NodeId], list[Any]]:
        query = (
            f"SELECT node, trials.id, {STATE}, reward, by_node, tells.key, told, known FROM trials "
            "LEFT JOIN tells ON tell = tells.id LEFT JOIN asks ON ask = asks.id "
            "WHERE trials.user = ? AND node IN (...)"
        )
        nodes, trials = defaultdict(list), defaultdict(list)
        for name, node in self._groups:
            nodes[name].append(str(node))
        for name, user in users.items():
            for node, *trial in self._db.among(query, nodes[name], (user,)):
                trials[name, plain_node(node)].append(trial)
        return trials

    def _past(self, trials: list[Any], told_before: bool) -> _Past:
        by_state: dict[str, list[int]] = defaultdict(list)
        copies: dict[str, list[Row]] = defaultdict(list)
        last, known_when_asked = 0, []
        for trial, state, reward, by_node, key, told, known in sorted(trials):
            by_state[state].append(trial)
            if state == "pending":
                known_when_asked.append(known)
            elif state == "recorded" and self._may_repeat(key, by_node or told_before):
                copies[f"{reward:.15g}"].append((trial, reward))
                last = max(last, told)
        return _Past(by_state, copies, sum(known >= last for known in known_when_asked))

    def _may_repeat(self, key: str | None, by_node: bool) -> bool:
        """Whether a row may be a copy of a reward that was told in this way."""
        if self._sheet.key is not None:
            return key == self._sheet.key
        # Where trials repeat, a node's reward from elsewhere is not that of one of its trials.
        return by_node or not self._repeat

    def _news(self, user: int, node: NodeId, rows: list[Row], past: _Past, told_before: bool) -> list[Row]:
        """The rows that neither repeat nor correct what the ledger has."""
        fresh, pending, failures = [], past.by_state["pending"], len(past.by_state["failed"])
        for position, reward in rows:
            if past.copies.get(f"{reward:.15g}"):
                self._count_repeat(node, (position, reward), past)
            elif reward == FAILED and failures:
                failures -= 1
                self._count_repeat(node, (position, reward), past)
            else:
                fresh.append((position, reward))
        if pending and not fresh and not (self._sheet.key or self._sheet.correct or told_before):
            raise self._sheet.error(
                rows[0][0],
                f"node {node!r} has had this reward before, and its trial {pending[0]} is pending. Add "
                "the trial number if the row is new, or delete the row if it is old. " + _NEW_OBSERVATIONS,
            )
        unmatched = sorted(pair for pairs in past.copies.values() for pair in pairs)
        if fresh and unmatched and (self._sheet.correct or self._sheet.key or len(fresh) > len(pending)):
            return self._correct(user, node, fresh, unmatched)
        return fresh

    def _correct(self, user: int, node: NodeId, fresh: list[Row], unmatched: list[Row]) -> list[Row]:
        """Correct the recorded rewards that the rows contradict, and return the rows left over."""
        (position, new), (trial, old) = fresh[0], unmatched[0]
        has = f"node {node!r} already has the reward {old:.15g} (trial {trial})"
        if any(reward == FAILED for _, reward in fresh):
            raise self._sheet.error(position, f"{has}. If that trial failed, `withdraw` its reward first.")
        if not self._sheet.correct:
            otherwise = "For new observations, use a new `key=`." if self._sheet.key else _NEW_OBSERVATIONS
            raise self._sheet.error(
                position, f"{has}, not {new:.15g}. Give `correct=True` to replace it. {otherwise}"
            )
        if len(unmatched) > len(fresh):
            raise self._sheet.error(
                position,
                f"node {node!r} has {len(unmatched)} other rewards, and it is unclear which to correct. "
                "Give its trial number, which `export` shows.",
            )
        for (trial, old), (position, new) in zip(unmatched, fresh, strict=False):
            self._outcomes.note(trial, self._notes[position])
            self._outcomes.correct(trial, user, old, new)
            self._counts.corrected += 1
        return fresh[len(unmatched) :]

    def _settle(self, user: int, node: NodeId, rows: list[Row], past: _Past) -> None:
        unanswered = iter(past.by_state["pending"] + past.by_state["expired"])
        for position, reward in rows:
            trial = next(unanswered, None) or self._outcomes.add_observation(user, node, self._cost(node))
            self._outcomes.note(trial, self._notes[position])
            if reward == FAILED:
                self._outcomes.fail(trial, user)
                self._counts.failed += 1
            else:
                self._outcomes.record(trial, user, reward, by_node=True)
                self._counts.recorded += 1

    def _cost(self, node: NodeId) -> float | None:
        costs, row = self._nodes.costs, self._rows[node]
        return None if costs is None else float(costs[row] if row >= 0 else costs.mean())

    def _count_repeat(self, node: NodeId, row: Row, past: _Past) -> None:
        position, reward = row
        if self._may_be_news and reward != FAILED:
            pending = "".join(f" Its trial {trial} is pending." for trial in past.by_state["pending"][:1])
            raise self._sheet.error(
                position,
                f"node {node!r} has had the reward {reward:.15g} before, so this row may be old or new."
                f"{pending} If the rows are all new observations, name them with a new `key=`. If they "
                "list all results so far, give `correct=True`, which records only what differs.",
            )
        if copies := past.copies.get(f"{reward:.15g}"):
            self._outcomes.note(copies.pop(0)[0], self._notes[position])
        self._counts.unchanged += 1
        self._counts.unchanged_by_node += 1
