"""The rules by which rewards enter the ledger. They run in one transaction, so an error undoes them all."""

import hashlib
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from sparsebandit import progress
from sparsebandit.campaign.records import FAILED, Outcomes, Trial, User, add_user, find_trials, find_user
from sparsebandit.campaign.sheet import Entry, Sheet, read_rows, same_reward
from sparsebandit.campaign.transaction import Cache, Transaction
from sparsebandit.campaign.wording import TableWords, as_number, garbled, may_have_become

_RETRY_SECONDS = 600
"""A job that is tried again may write its file again. One that is written later holds a new day's rows."""
_NEW_OBSERVATIONS = "If the file holds only new observations, name it with `key=`."


class _Group:
    """One user's rows for one node, beside their trials of it."""

    def __init__(self, user: User, node: object) -> None:
        self.user, self.subject = user, f"node {node!r}"
        self.rows: list[Any] = []
        self.trials: dict[str, list[Trial]] = defaultdict(list)
        """By their states, oldest first."""
        self.copies: dict[str, list[Trial]] = defaultdict(list)
        """Those whose rewards a row may repeat, by the reward's first 15 digits."""

    def unmatched(self) -> list[Trial]:
        return sorted(chain(*self.copies.values()), key=lambda trial: trial.id)

    def is_awaited(self) -> bool:
        """Whether each row has a trial that was asked for after the last of the `copies` had come."""
        last = max((trial.told for trial in self.unmatched()), default=0)
        return len(self.rows) <= sum(trial.known >= last for trial in self.trials["pending"])


class Observations:
    """`entries` are the sheet's rows that have a node and a reward but no trial, with the ledger's own
    spelling of the node. Without such rows, no basis is needed."""

    def __init__(self, tx: Transaction, sheet: Sheet) -> None:
        self._tx, self._db, self._sheet, self._counts = tx, tx.db, sheet, sheet.counts
        self._rows: dict[str, int] = {}
        self._told_before = self._may_be_news = False
        self.entries: list[Entry] = []
        if given := [entry for entry in sheet.entries if entry.trial is None and entry.node]:
            self._check_users(given)
            self._find_nodes(given)
            self._refuse_leaks()

    def _check_users(self, entries: list[Entry]) -> None:
        default, checked = self._sheet.user, set()
        for entry in entries:
            entry.user = name = entry.user or default
            if default and name != default:
                problem = f"this row is for user {name!r}, not {default!r}. Leave out `user=`."
                raise self._sheet.refusal(entry, problem)
            if name not in checked and not find_user(self._db, name) and (doubt := self._doubt_about(name)):
                raise self._sheet.refusal(entry, doubt)
            checked.add(name)

    @cached_property
    def _respelled_names(self) -> dict[object, str]:
        """The users' names, by what a spreadsheet makes of them."""
        names = self._db.column("SELECT name FROM users ORDER BY id")
        return {as_number(name) if name.isascii() else garbled(name): name for name in names}

    def _doubt_about(self, new: str) -> str | None:
        """A reward filed under a new user by mistake would be lost to the right one in silence."""
        if not new and (other := self._db.row("SELECT name FROM users ORDER BY id LIMIT 1")):
            return f"this campaign has users, such as {other[0]!r}. Add a user column, or give `user=`."
        if not new.isascii() and (like := self._respelled_names.get(new)):
            advice = "Mend the name, and open such files in Excel as UTF-8."
            return f"user {new!r} is new, and looks like {like!r} as Excel garbles it. {advice}"
        value = as_number(new)
        if value is not None and ((like := self._respelled_names.get(value)) or "E+" in new):
            spelling = f"a spreadsheet's spelling of {repr(like) if like else 'a long number'}"
            return f"user {new!r} is new, and looks like {spelling}. Keep the user column as text."
        return None

    def _find_nodes(self, entries: list[Entry]) -> None:
        graph, nodes = self._tx.basis.graph, [entry.node for entry in entries]
        if (rows := graph.find_rows(nodes)).min() < 0:
            from sparsebandit.formats.nodes.joining import match_ids

            rows = match_ids(nodes, graph)
        for entry, row in zip(entries, rows.tolist(), strict=True):
            entry.node, row = (str(graph.ids.item(row)), row) if row >= 0 else self._absent_node(entry)
            if not entry.node or entry.reward is None:
                self._counts["blank" if entry.node else "unknown"] += 1
            else:
                self._rows[entry.node] = row
                self.entries.append(entry)

    def _absent_node(self, entry: Entry) -> tuple[str, int]:
        """A node that left with a rebase can still get its reward, and 7.000 is the number 7."""
        query = "SELECT 1 FROM trials JOIN users ON user = users.id WHERE name = ? AND node = ?"
        for node in dict.fromkeys([entry.node, re.sub(r"^(-?[0-9]+)\.0+$", r"\1", entry.node)]):
            row = self._tx.basis.graph.find_rows([node]).item()
            if row >= 0 or self._db.row(query, entry.user, node):
                return node, row
        if self._sheet.ignore_unknown:
            return "", -1
        raise self._sheet.refusal(
            entry,
            f"node {entry.node!r} is not in the graph. Use the graph's own ids, kept as text in a "
            "spreadsheet, `rebase` onto a graph that has it, or skip it with `ignore_unknown=True`.",
        )

    def _input(self, name: str) -> Any:
        if not self._tx.has(name):
            return None
        from sparsebandit.campaign import inputs

        return inputs.current(self._tx)[name]

    def _refuse_leaks(self) -> None:
        """The first rewards were known beforehand, and so may have gone into a column of the features."""
        first = not self._tx.settings.pooled and not self._db.row("SELECT 1 FROM trials LIMIT 1")
        known = [(self._rows[e.node], e.reward) for e in self.entries if first and e.reward != FAILED]
        if known and (features := self._input("features")) is not None:
            features.refuse_leaks(*map(np.array, zip(*known, strict=True)))

    def compare_with_earlier(self, digest: str) -> None:
        """Note whether the very same rows have been told, and whether from this very file."""
        sheet, query = self._sheet, "SELECT key, file, told_at FROM tells WHERE digest = ?"
        self._may_be_news = self._tx.settings.repeat and not (sheet.key or sheet.correct or sheet.hits)
        for key, file, told_at in self._db.execute(query, (digest,)) if self.entries else ():
            self._told_before |= sheet.key in (None, key)
            if sheet.file and file in (None, sheet.file.name):
                age = sheet.file.stat().st_mtime - datetime.fromisoformat(told_at).timestamp()
                self._may_be_news &= age >= _RETRY_SECONDS

    def record(self, outcomes: Outcomes) -> None:
        sheet, groups, waiting = self._sheet, self._groups(), 0
        costs = self._input("cost") if groups else None
        # Where every row has a trial waiting for it, the rows are the answers, even if they equal old ones.
        are_answers = not (sheet.key or sheet.correct) and all(group.is_awaited() for group in groups)
        for group in groups:
            if self._told_before and not (are_answers or sheet.correct):
                for entry in group.rows:
                    self._count_repeat(outcomes, group, entry)
                waiting += bool(group.trials["pending"])
                continue
            unanswered = iter(group.trials["pending"] + group.trials["expired"])
            for entry in group.rows if are_answers else self._news(outcomes, group):
                trial = next(unanswered, None) or self._from_elsewhere(group.user, entry.node, costs)
                outcomes.note(trial, entry.others)
                outcomes.settle(trial, entry.reward, by_node=True)
                self._counts["failed" if entry.reward == FAILED else "recorded"] += 1
        if (repeated := self._counts["unchanged_by_node"]) and not (sheet.key or sheet.correct):
            pending = f" Trials of {waiting:,} of their nodes are pending, and stay so." if waiting else ""
            warnings.warn(
                f"{repeated:,} of the rows without a trial number repeated earlier ones.{pending} "
                "If such rows are new observations, tell just those with a new `key=`.",
                stacklevel=4,
            )

    def _groups(self) -> list[_Group]:
        groups, nodes, users = {}, defaultdict[str, set[str]](set), {}
        for entry in self.entries:
            if (name := entry.user) not in users:
                self._counts["new_users"] += bool(name) and not find_user(self._db, name)
                users[name] = add_user(self._db, name)
            if entry.node not in nodes[name]:
                nodes[name].add(entry.node)
                groups[name, entry.node] = _Group(users[name], self._tx.settings.node_id(entry.node))
            groups[name, entry.node].rows.append(entry)
        # Where trials repeat, a node's reward from elsewhere is not that of one of its trials.
        key, any_reward = self._sheet.key, self._told_before or not self._tx.settings.repeat
        for name, user in users.items():
            found = find_trials(self._db, f"trials.user = {user.id:d} AND node IN (...)", nodes[name])
            for _, trial in sorted(found.items()):
                (group := groups[name, trial.node]).trials[trial.state].append(trial)
                if trial.state == "recorded" and (trial.key == key if key else trial.by_node or any_reward):
                    group.copies[f"{trial.reward:.15g}"].append(trial)
        return list(groups.values())

    def _from_elsewhere(self, user: User, node: str, costs: Any) -> Trial:
        cost = costs and float(costs.array[row] if (row := self._rows[node]) >= 0 else costs.array.mean())
        number = self._db.insert("trials", user=user.id, node=node, source="elsewhere", cost=cost)
        return Trial(user, number, node)

    def _news(self, outcomes: Outcomes, group: _Group) -> list[Any]:
        """The rows that neither repeat nor correct what the ledger has."""
        sheet, fresh, pending = self._sheet, [], group.trials["pending"]
        for entry in group.rows:
            if group.copies.get(f"{entry.reward:.15g}") or (
                entry.reward == FAILED and group.trials["failed"]
            ):
                self._count_repeat(outcomes, group, entry)
            else:
                fresh.append(entry)
        if pending and not fresh and not (sheet.key or sheet.correct):
            raise sheet.refusal(
                group.rows[0],
                f"{group.subject} has had this reward before, and its trial {pending[0].id} is pending. Add "
                f"the trial number if the row is new, or delete the row if it is old. {_NEW_OBSERVATIONS}",
            )
        unmatched = group.unmatched()
        if not (fresh and unmatched and (sheet.correct or sheet.key or len(fresh) > len(pending))):
            return fresh
        has = f"{group.subject} already has the reward {unmatched[0].reward:.15g} (trial {unmatched[0].id})"
        if any(entry.reward == FAILED for entry in fresh):
            raise sheet.refusal(fresh[0], f"{has}. If that trial failed, `withdraw` its reward first.")
        if not sheet.correct:
            otherwise = "For new observations, use a new `key=`." if sheet.key else _NEW_OBSERVATIONS
            problem = f"{has}, not {fresh[0].reward:.15g}. Give `correct=True` to replace it. {otherwise}"
            raise sheet.refusal(fresh[0], problem)
        if len(unmatched) > len(fresh):
            problem = f"has {len(unmatched)} other rewards, and it is unclear which to correct."
            advice = "Give its trial number, which `export` shows."
            raise sheet.refusal(fresh[0], f"{group.subject} {problem} {advice}")
        for trial, entry in zip(unmatched, fresh, strict=False):
            outcomes.note(trial, entry.others)
            outcomes.correct(trial, entry.reward)
            self._counts["corrected"] += 1
        return fresh[len(unmatched) :]

    def _count_repeat(self, outcomes: Outcomes, group: _Group, entry: Entry) -> None:
        if entry.reward == FAILED:
            del group.trials["failed"][:1]
        elif self._may_be_news:
            pending = "".join(f" Its trial {trial.id} is pending." for trial in group.trials["pending"][:1])
            raise self._sheet.refusal(
                entry,
                f"{group.subject} has had the reward {entry.reward:.15g} before, so this row may be old or "
                f"new.{pending} If the rows are all new observations, name them with a new `key=`. If they "
                "list all results so far, give `correct=True`, which records only what differs.",
            )
        elif copies := group.copies.get(f"{entry.reward:.15g}"):
            outcomes.note(copies.pop(0), entry.others)
        self._counts["unchanged"] += 1
        self._counts["unchanged_by_node"] += 1


def _shown(reward: Any) -> str:
    return '"failed"' if reward == FAILED else f"{reward:.15g}"


def tell(cache: Cache, sheet: Sheet, rows: Any, reading: Mapping[str, Any]) -> dict[str, int]:
    read_rows(sheet, rows, reading, cache)
    with cache.begin("write") as tx:
        _agree_on_unit(tx, sheet)
        words = tx.words if any(entry.others for entry in sheet.entries) else None
        _find_by_settings(sheet, words)
        numbered = _numbered(tx, sheet)
        observations = Observations(tx, sheet)
        if words:
            for entry in [*(entry for _, entry in numbered), *observations.entries]:
                _take_settings(sheet, entry, words)
        answers = _answers(sheet, numbered)
        filled = [(e.user, e.node, e.reward) for e in [*(e for _, e in answers), *observations.entries]]
        # Stored, so not `repr`, whose escapes follow each Python's version of Unicode.
        digest = hashlib.sha256(ascii(sorted(filled)).encode()).hexdigest()
        outcomes = Outcomes(tx, digest=digest, key=sheet.key, file=sheet.file.name if sheet.file else "")
        observations.compare_with_earlier(digest)
        _warn_if_withdrawn(tx, {trial.id: entry.reward for trial, entry in answers if trial.reward is None})
        for trial, entry in numbered:
            outcomes.note(trial, entry.others)
        for trial, entry in answers:
            _answer(sheet, outcomes, trial, entry)
        observations.record(outcomes)
        outcomes.finish()
    if sheet.hits:
        progress.remark(f"With no reward column, its {len(filled):,} nodes are hits, each with reward 1.")
    return sheet.counts


def _agree_on_unit(tx: Transaction, sheet: Sheet) -> None:
    """A sheet must agree with the rewards told before it, as its own cells must with each other."""
    if not (filled := [entry for entry in sheet.entries if entry.reward not in (None, FAILED)]):
        return

    def size(condition: str) -> float:
        """Of the largest reward so far that meets the condition."""
        query = f"SELECT max(abs(reward)) FROM trials JOIN tells ON tell = tells.id WHERE {condition}"
        return tx.db.row(query)[0] or 0.0

    problem, unit, ours = None, sheet.unit, tx.settings.unit
    if sheet.in_words and (amount := size("reward NOT IN (0, 1)")):
        problem = f"yes and no stand for 1 and 0, but this campaign has amounts such as {amount:g}. "
        problem += 'Write a number, or "failed" if there is none.'
    elif unit and ours and unit != ours:
        problem = f"these rewards are in {unit!r}, but the campaign's are in {ours!r}. Convert them."
    elif ours == "%" and not unit and 0 < max(abs(entry.reward or 0) for entry in filled) <= 1:
        problem = "the campaign's rewards are percentages, and these may be fractions. Write them with %."
    elif unit == "%" and not ours and 0 < size("file IS NULL") <= 1:  # version 2 read 45% in xlsx as 0.45
        for entry in filled:
            entry.reward = entry.reward and entry.reward / 100
    elif unit == "%" and not ours and 0 < size("TRUE") <= 1:
        problem = "the rewards so far may be fractions or percentages. Write these like them, without %."
    elif unit and not ours:
        tx.db.write("UPDATE settings SET unit = ?", unit)
    if problem:
        raise sheet.refusal(filled[0], problem)


def _find_by_settings(sheet: Sheet, words: TableWords | None) -> None:
    """On a table's basis, a row that has neither a trial nor a node is known by its settings."""
    for entry in sheet.entries:
        entry.others = words.renamed(entry.others) if words else entry.others
    bare = [entry for entry in sheet.entries if entry.trial is None and not entry.node]
    nodes = words.nodes_with([entry.others for entry in bare]) if words and bare else [None] * len(bare)
    for entry, node in zip(bare, nodes, strict=True):
        if node is not None:
            entry.node = str(node)
        elif entry.reward is not None:
            also = f", and no row of the table has its {', '.join(words.names)}" if words else ""
            problem = f"this reward has neither a trial nor a node{also}. Fill one in, or delete the row."
            raise sheet.refusal(entry, problem)


def _take_settings(sheet: Sheet, entry: Entry, words: TableWords) -> None:
    """Take them out of the row's other cells. They must be its node's."""
    if mismatch := words.mismatch(entry.node, entry.others):
        subject = f"trial {entry.trial} was for" if entry.trial else f"node {entry.node!r} has"
        advice = "Was a column sorted on its own? If it was run so, clear the row's trial and node."
        raise sheet.refusal(entry, f"{subject} {mismatch}. {advice}")
    entry.others = {name: text for name, text in entry.others.items() if name not in words.names}


def _numbered(tx: Transaction, sheet: Sheet) -> list[tuple[Trial, Entry]]:
    """The rows that have a trial number, each with its trial, whose user and node it is given."""
    entries = [(entry.trial, entry) for entry in sheet.entries if entry.trial]
    trials = find_trials(tx.db, "trials.id IN (...)", {number for number, _ in entries})
    for number, entry in entries:
        if (trial := trials.get(number)) is None:
            problem = f"{tx.no_such_trial(number)} Check that the file came from this campaign."
            raise sheet.refusal(entry, problem)
        node, user = tx.settings.node_id(trial.node), trial.user.name
        for kind, written, seen in (("node", node, entry.node), ("user", user, entry.user or sheet.user)):
            if seen and not may_have_become(str(written), seen):
                raise sheet.refusal(
                    entry,
                    f"trial {number} was for {kind} {written!r}, not {seen!r}. Is the file from "
                    "another campaign, or was a column sorted on its own? If a spreadsheet has only "
                    f"respelled the ids, delete the {kind} column.",
                )
        entry.user, entry.node = user, trial.node
    return [(trials[number], entry) for number, entry in entries]


def _answers(sheet: Sheet, numbered: list[tuple[Trial, Entry]]) -> list[tuple[Trial, Entry]]:
    """One row with a reward for each trial, in the trials' order, so that sorting a sheet changes nothing."""
    found: dict[Trial, Entry] = {}
    for trial, entry in numbered:
        if entry.reward is None:
            sheet.counts["blank"] += 1
        elif (first := found.setdefault(trial, entry)) is not entry:
            if not same_reward(first.reward, entry.reward):
                both = f"{_shown(first.reward)} in an earlier row and {_shown(entry.reward)} here"
                raise sheet.refusal(entry, f"trial {trial.id} has the reward {both}. Keep one.")
            sheet.counts["unchanged"] += 1
    return sorted(found.items(), key=lambda answer: answer[0].id)


def _answer(sheet: Sheet, outcomes: Outcomes, trial: Trial, entry: Any) -> None:
    old, new = FAILED if trial.state == "failed" else trial.reward, entry.reward
    if old is None:
        outcomes.settle(trial, new)
        sheet.counts["failed" if new == FAILED else "recorded"] += 1
    elif same_reward(old, new):
        sheet.counts["unchanged"] += 1
    elif sheet.correct:
        outcomes.correct(trial, new)
        sheet.counts["corrected"] += 1
    else:
        has = "was marked as failed" if old == FAILED else f"already has the reward {old:.15g}"
        problem = f"trial {trial.id} {has}, not {_shown(new)}. Give `correct=True` to replace it."
        raise sheet.refusal(entry, problem)


def _warn_if_withdrawn(tx: Transaction, rewards: dict[int, float | None]) -> None:
    """A sheet that is told daily would otherwise bring a withdrawn mistake back in silence."""
    query = "SELECT DISTINCT trial, reward FROM events WHERE reward IS NOT NULL AND trial IN (...)"
    for trial, old in tx.db.among(query, rewards):
        if same_reward(old, rewards[trial]):
            warnings.warn(
                f"trial {trial} gets the reward {old:.15g} that was withdrawn from it. If it is still "
                "wrong, withdraw it again, and clear it from the file.",
                stacklevel=4,
            )
