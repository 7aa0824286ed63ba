"""The rules by which rewards enter the ledger. They run in one transaction, so an error undoes them all."""

import hashlib
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from sparsebandit import formats, progress
from sparsebandit.campaign.models.cache import Cache
from sparsebandit.campaign.records.outcomes import Outcomes, Trial, find_trials, no_such_trial
from sparsebandit.campaign.records.settings import Settings, read_settings
from sparsebandit.campaign.records.spreadsheets import may_have_become
from sparsebandit.campaign.records.table_words import TableWords
from sparsebandit.campaign.store import Database, archives
from sparsebandit.campaign.telling.observations import Nodes, Observations
from sparsebandit.campaign.telling.sheet import FAILED, Entry, Sheet, TellCounts, read_sheet, shown_reward
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import NodeId

_RETRY = timedelta(minutes=10)
"""A job that is tried again may write its file again. One that is written later holds a new day's rows."""


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-14)  # a spreadsheet keeps 15 digits


def tell(cache: Cache, rows: Any, table: Mapping[str, Any], **options: Any) -> dict[str, int]:
    """`options` are the last fields of a `Sheet`."""
    ledger = cache.ledger

    def read_hits(source: Any) -> list[Any]:
        with ledger.reading() as db:
            graph = cache.basis(read_settings(ledger, db)).graph
        return list(formats.read_hits(source, graph, options["ignore_unknown"], **table).tolist())

    def nodes() -> Nodes:
        costs = cache.node_values(db, settings)["cost"].array if archives.has(db, "cost") else None
        graph, first = cache.basis(settings).graph, not db.execute("SELECT 1 FROM trials LIMIT 1").fetchone()
        if first and not settings.pooled and archives.has(db, "features"):
            return Nodes(graph, costs, cache.node_values(db, settings)["features"])
        return Nodes(graph, costs)

    sheet = read_sheet(rows, table, cache.goal, read_hits)._replace(**options)
    with cache.lock, ledger.writing() as db:
        settings = read_settings(ledger, db)
        words = cache.words(settings) if any(entry.others for entry in sheet.entries) else None
        sheet = _with_nodes(_in_the_ledgers_unit(db, settings, sheet), words)
        counts = TellTransaction(db, settings, sheet, nodes, words).apply()
    if sheet.hits:
        progress.remark(
            f"With no reward column, its {len(sheet.entries):,} nodes are hits, each with reward 1."
        )
    return asdict(counts)


def _in_the_ledgers_unit(db: Database, settings: Settings, sheet: Sheet) -> Sheet:
    """A sheet must agree with the rewards told before it, as its own cells must with each other."""
    if sheet.hits and settings.minimize:
        raise InputError(
            "a bare list of nodes gives each the reward 1, but in this campaign lower is better. "
            "Add a reward column."
        )
    filled = [entry for entry in sheet.entries if entry.reward not in (None, FAILED)]
    if not filled:
        return sheet

    def size(condition: str) -> float:
        """Of the largest reward so far that meets the condition."""
        query = f"SELECT max(abs(reward)) FROM trials JOIN tells ON tell = tells.id WHERE {condition}"
        return db.execute(query).fetchone()[0] or 0.0

    problem, unit, ours = None, sheet.unit, settings.unit
    if sheet.in_words and (amount := size("reward NOT IN (0, 1)")):
        problem = f"yes and no stand for 1 and 0, but this campaign has amounts such as {amount:g}. "
        problem += 'Write a number, or "failed" if there is none.'
    elif unit and ours and unit != ours:
        problem = f"these rewards are in {unit!r}, but the campaign's are in {ours!r}. Convert them."
    elif ours == "%" and not unit and 0 < max(abs(entry.reward or 0) for entry in filled) <= 1:
        problem = "the campaign's rewards are percentages, and these may be fractions. Write them with %."
    elif unit == "%" and not ours and 0 < size("file IS NULL") <= 1:  # version 2 read 45% in xlsx as 0.45
        fractions = [e._replace(reward=e.reward and e.reward / 100) for e in sheet.entries]
        return sheet._replace(entries=fractions)
    elif unit == "%" and not ours and 0 < size("TRUE") <= 1:
        problem = "the rewards so far may be fractions or percentages. Write these like them, without %."
    if problem:
        raise sheet.error(filled[0].position, problem)
    if unit and not ours:
        db.write("UPDATE settings SET unit = ?", (unit,))
    return sheet


def _with_nodes(sheet: Sheet, words: TableWords | None) -> Sheet:
    """On a table's basis, a row that has neither a trial nor a node is known by its settings."""
    entries = [e._replace(others=words.renamed(e.others)) if words else e for e in sheet.entries]
    bare = [i for i, entry in enumerate(entries) if entry.trial is None and not entry.node]
    nodes = words.nodes_with([entries[i].others for i in bare]) if words and bare else [None] * len(bare)
    for i, node in zip(bare, nodes, strict=True):
        if node is not None:
            entries[i] = entries[i]._replace(node=str(node))
        elif entries[i].reward is not None:
            also = f", and no row of the table has its {', '.join(words.names)}" if words else ""
            problem = f"this reward has neither a trial nor a node{also}. Fill one in, or delete the row."
            raise sheet.error(entries[i].position, problem)
    return sheet._replace(entries=entries)


class TellTransaction:
    """`nodes` is called only for rows that come without a trial number, so the rest need no basis."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        sheet: Sheet,
        nodes: Callable[[], Nodes],
        words: TableWords | None,
    ) -> None:
        self._db, self._settings, self._sheet, self._nodes, self._words = db, settings, sheet, nodes, words
        self._counts = TellCounts()
        self._outcomes = Outcomes(db, settings, sheet.key, sheet.file.name if sheet.file else "")

    def apply(self) -> TellCounts:
        entries = self._sheet.entries
        numbered = self._numbered([entry for entry in entries if entry.trial is not None])
        content = [(trial.name, str(trial.node), reward) for trial, _, reward in numbered]
        observations = None
        if by_node := [entry for entry in entries if entry.trial is None and entry.node]:
            observations = Observations(
                self._db, self._settings, self._sheet, self._nodes(), self._outcomes, self._counts
            )
            content += observations.read(by_node, self._notes)
        # Stored, so not `repr`, whose escapes follow each Python's version of Unicode.
        self._outcomes.digest = hashlib.sha256(ascii(sorted(content)).encode()).hexdigest()
        earlier = [] if observations is None else self._earlier_tells()
        self._warn_if_withdrawn({trial.id: new for trial, _, new in numbered if trial.reward is None})
        for trial, position, reward in numbered:
            self._answer(trial, position, reward)
        if observations is not None:
            observations.apply(bool(earlier), any(self._is_retry(*tell) for tell in earlier))
        self._outcomes.finish()
        return self._counts

    def _earlier_tells(self) -> list[tuple[str | None, str]]:
        """The files and times of those that had these very rows."""
        rows = self._db.execute(
            "SELECT key, file, told_at FROM tells WHERE digest = ?", (self._outcomes.digest,)
        )
        return [(file, time) for key, file, time in rows if self._sheet.key in (None, key)]

    def _is_retry(self, name: str | None, told_at: str) -> bool:
        """Whether this is the file of that tell, and not another that happens to say the same."""
        if (file := self._sheet.file) is None or name not in (None, file.name):
            return False
        return file.stat().st_mtime < (datetime.fromisoformat(told_at) + _RETRY).timestamp()

    def _notes(self, entry: Entry, node: NodeId) -> dict[str, str]:
        """The row's other cells, less the settings, which must be the node's."""
        if self._words is None:
            return entry.others
        if mismatch := self._words.mismatch(node, entry.others):
            subject = f"trial {entry.trial} was for" if entry.trial else f"node {node!r} has"
            raise self._sheet.error(
                entry.position,
                f"{subject} {mismatch}. Was a column sorted on its own? If it was run so, clear the row's "
                "trial and node.",
            )
        return {name: text for name, text in entry.others.items() if name not in self._words.names}

    def _numbered(self, entries: list[Entry]) -> list[tuple[Trial, int, float]]:
        """Each trial with its row's position and reward. They come in the order of the trials, so that
        sorting the sheet does not change the model."""
        found: dict[int, tuple[Trial, int, float]] = {}
        trials = find_trials(self._db, {entry.trial or 0 for entry in entries})
        self._outcomes.expect(trial.user for trial in trials.values())
        for entry in entries:
            trial = self._checked_trial(entry, trials.get(entry.trial or 0))
            self._outcomes.note(trial.id, self._notes(entry, trial.node))
            if entry.reward is None:
                self._counts.blank += 1
            elif trial.id not in found:
                found[trial.id] = (trial, entry.position, entry.reward)
            elif _same(found[trial.id][2], entry.reward):
                self._counts.unchanged += 1
            else:
                raise self._sheet.error(
                    entry.position,
                    f"trial {trial.id} has the reward {shown_reward(found[trial.id][2])} in an earlier row "
                    f"and {shown_reward(entry.reward)} here. Keep one.",
                )
        return [found[number] for number in sorted(found)]

    def _checked_trial(self, entry: Entry, trial: Trial | None) -> Trial:
        if trial is None:
            problem = no_such_trial(self._db, entry.trial or 0)
            raise self._sheet.error(entry.position, f"{problem} Check that the file came from this campaign.")
        user = entry.user or self._sheet.user
        for kind, written, seen in (("node", trial.node, entry.node), ("user", trial.name, user)):
            if seen and not may_have_become(str(written), seen):
                raise self._sheet.error(
                    entry.position,
                    f"trial {trial.id} was for {kind} {written!r}, not {seen!r}. Is the file from "
                    "another campaign, or was a column sorted on its own? If a spreadsheet has only "
                    f"respelled the ids, delete the {kind} column.",
                )
        return trial

    def _answer(self, trial: Trial, position: int, new: float) -> None:
        old = FAILED if trial.state == "failed" else trial.reward
        if old is None:
            self._settle(trial, new, trial.state == "withdrawn")
            self._counts.failed += new == FAILED
            self._counts.recorded += new != FAILED
        elif _same(old, new):
            self._counts.unchanged += 1
        elif not self._sheet.correct:
            has = "was marked as failed" if old == FAILED else f"already has the reward {old:.15g}"
            raise self._sheet.error(
                position,
                f"trial {trial.id} {has}, not {shown_reward(new)}. Give `correct=True` to replace it.",
            )
        elif FAILED in (old, new):
            self._outcomes.withdraw(trial)
            self._settle(trial, new, trial.ask is None)
            self._counts.corrected += 1
        else:
            self._outcomes.correct(trial.id, trial.user, old, new)
            self._counts.corrected += 1

    def _settle(self, trial: Trial, reward: float, revived: bool) -> None:
        if revived:
            self._outcomes.charge(trial.id, trial.user, 1)
        if reward == FAILED:
            self._outcomes.fail(trial.id, trial.user)
        else:
            self._outcomes.record(trial.id, trial.user, reward, by_node=False)

    def _warn_if_withdrawn(self, rewards: dict[int, float]) -> None:
        """A sheet that is told daily would otherwise bring a withdrawn mistake back in silence."""
        query = "SELECT DISTINCT trial, reward FROM events WHERE reward IS NOT NULL AND trial IN (...)"
        for trial, old in self._db.among(query, rewards):
            if _same(old, rewards[trial]):
                warnings.warn(
                    f"trial {trial} gets the reward {old:.15g} that was withdrawn from it. If it is still "
                    "wrong, withdraw it again, and clear it from the file.",
                    stacklevel=2,
                )
