"""The rules by which rewards enter the ledger. They run in one transaction, so an error undoes them all."""

import hashlib
import math
import warnings
from collections.abc import Mapping
from typing import Any

from sparsebandit import progress
from sparsebandit.campaign.outcomes import FAILED, Outcomes, Trial, find_trials
from sparsebandit.campaign.telling.observations import Observations
from sparsebandit.campaign.telling.sheet import Entry, Sheet, read_rows
from sparsebandit.campaign.transaction import Cache, Transaction
from sparsebandit.campaign.wording import TableWords, may_have_become


def _same(one: Any, other: Any) -> bool:
    return math.isclose(one, other, rel_tol=1e-14)  # a spreadsheet keeps 15 digits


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
            if not _same(first.reward, entry.reward):
                both = f"{_shown(first.reward)} in an earlier row and {_shown(entry.reward)} here"
                raise sheet.refusal(entry, f"trial {trial.id} has the reward {both}. Keep one.")
            sheet.counts["unchanged"] += 1
    return sorted(found.items(), key=lambda answer: answer[0].id)


def _answer(sheet: Sheet, outcomes: Outcomes, trial: Trial, entry: Any) -> None:
    old, new = FAILED if trial.state == "failed" else trial.reward, entry.reward
    if old is None:
        outcomes.settle(trial, new)
        sheet.counts["failed" if new == FAILED else "recorded"] += 1
    elif _same(old, new):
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
        if _same(old, rewards[trial]):
            warnings.warn(
                f"trial {trial} gets the reward {old:.15g} that was withdrawn from it. If it is still "
                "wrong, withdraw it again, and clear it from the file.",
                stacklevel=4,
            )
