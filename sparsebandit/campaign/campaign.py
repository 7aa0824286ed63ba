"""`Campaign`: each method runs one transaction on the ledger.

Modules are imported where they are needed, so that each command loads only its own, and most no model.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sparsebandit.campaign import records
from sparsebandit.campaign.records import Predictions
from sparsebandit.campaign.transaction import Cache, ledger_at
from sparsebandit.errors import SparseBanditError
from sparsebandit.ids import NodeId
from sparsebandit.output import PathLike
from sparsebandit.spectrum import Basis

if TYPE_CHECKING:
    from sparsebandit.bandit.adaptive.belief import AdaptiveModel
    from sparsebandit.bandit.published import PaperModel

Name = str | int
Trials = int | Iterable[int | Mapping[str, Any]]
_PICTURES = (".png", ".svg", ".pdf", ".html", ".htm")


class Campaign:
    """Live trials in a ledger. `Campaign(path)` opens one, and `Campaign.create` starts one.

    `path` is an SQLite file, or a URL such as `postgresql://host/db?campaign=spring`. `basis` is the file or
    folder where this host keeps the campaign's basis, if that is not where the ledger recorded it.

    A method that returns has put its work on disk, and one that raises has changed nothing. Bad input raises
    `InputError`, and a store that is down raises `UnavailableError`. No lock is held between calls, and any
    number of threads, processes and hosts may use a campaign at once. Keep the object, since it keeps its
    models up to date. Results are plain dicts and lists, with the keys that the commands print with `--json`.

    ```python
    basis.save("graph.basis")
    campaign = sb.Campaign.create("c.db", "graph.basis", repeat=False, holdout=0.1)
    picks = campaign.ask(20)
    for pick in picks:
        pick["reward"] = rewards[graph.row_of(pick["node"])]
    campaign.tell(picks)
    print(campaign.report()["message"])
    ```
    """

    def __init__(self, path: PathLike, basis: PathLike | None = None) -> None:
        self._kept = Cache(ledger := ledger_at(path))
        ledger.verify()
        with self._cache.begin("read") as tx:
            if basis is not None:
                tx.use_own_basis(basis)
        self.name: str = ledger.name
        """The path, or the URL without its password."""
        self.goal: str | None = tx.settings.goal
        """What the rewards measure, if that has a name."""

    @classmethod
    def create(
        cls,
        path: PathLike,
        basis: PathLike,
        *,
        repeat: bool = True,
        holdout: float = 0.0,
        seed: int = 0,
        policy: str = "spectral-ts",
        model: AdaptiveModel | PaperModel | None = None,
        exploration: float | None = None,
        prior_mean: Any = None,
        features: Any = None,
        minimize: bool = False,
        budget: float | None = None,
        cost: Any = None,
        half_life: float | timedelta | str | None = None,
        pool: bool = False,
        history: Any = None,
        missing_reward: float | None = None,
        goal: str | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> Campaign:
        """Start a campaign on a saved basis. It never overwrites one.

        - `holdout`: the share of picks to make at random, which `report` needs.
        - `policy`: "spectral-ts" or "spectral-ucb". It gets `repeat`, `seed`, `model` and `exploration`.
        - `prior_mean`, `cost`: a number for each node, as an array in the order of `basis.ids`, a dict by id,
          a file, or a frame with a `node` column. Nodes that are left out, or NaN, get the average.
        - `features`: the nodes' attributes, as a policy takes them. The ledger keeps a copy.
        - `minimize`: lower rewards are better. Every figure keeps your own sign.
        - `budget`: the tries planned for each user, or with `cost` the spend. Past it, `ask` warns.
        - `half_life`: old rewards fade, by a count of rewards, or by a time (a `timedelta`, or "30d").
        - `pool`: users learn from each other. `history`, a file or frame of user, node and reward, implies
          it. `missing_reward` is the reward of the pairs that the history lacks.
        - `goal`: what the rewards measure, such as "yield". A table's basis knows its own.
        - `reading`: options of the file readers, such as `{"id_column": "sku", "ignore_unknown": True}`.

        Raises `InputError` if the campaign exists, or for a bad setting.

        ```python
        sb.Campaign.create("fading.db", "graph.basis", budget=500, half_life="30d")
        ```
        """
        arguments = {name: value for name, value in locals().items() if name != "cls"}
        from sparsebandit.campaign.create import create

        loaded, campaign = create(**arguments), cls(path)
        campaign._cache.basis = loaded
        return campaign

    @property
    def basis(self) -> Basis:
        """The basis in use."""
        with self._cache.begin("read") as tx:
            return tx.basis

    def ask(
        self,
        count: int = 1,
        *,
        only: Iterable[NodeId] | None = None,
        user: Name | None = None,
        users: Iterable[Name] | None = None,
        key: Name | None = None,
        random: bool = False,
    ) -> Predictions:
        """Pick `count` distinct nodes for each user, as rows of trial, user, node, mean, sd and an empty
        reward. On a table's basis, each row also has its settings. While the model cannot state a mean or
        sd, it is None, and the list's `blank_reason` says why.

        - `only`: the candidates. Nodes that failed are offered only if it lists nothing else.
        - `user`, `users`: one name or a list. Trials without a name belong to one more user.
        - `key`: names this job. A user who was served under it before gets those picks again, even if `only`
          has changed. Another `count` is refused.
        - `random`: make the whole batch random, for `report`.

        Without repeats, a user never gets a node that was picked, expired or observed for them. If any user
        has too few nodes left, it raises `ExhaustedError` and nobody gets any. Over 1,000,000 picks raise
        `LimitError`.

        ```python
        picks = campaign.ask(3, only=range(50), key="tuesday")
        ```
        """
        from sparsebandit.campaign.ask import ask

        return ask(self._cache, count, only, user, users, key, random)

    def tell(
        self,
        rows: Any,
        *,
        user: Name | None = None,
        key: Name | None = None,
        correct: bool = False,
        ignore_unknown: bool = False,
        **table: Any,
    ) -> dict[str, int]:
        """Record rewards from a file, a frame, or rows such as `ask` returns: all of them, or none.

        A row has a trial, a node or a table's settings, and a reward: a number, a blank (None, or NaN in a
        frame) or "failed". Its other cells are kept for `export`. A bare list of nodes is a list of hits,
        each with the reward 1.

        A row without a trial answers its node's oldest pending trial, or an expired one, or is recorded as
        from elsewhere. With repeats, one that equals an earlier reward may be old or new, and is refused.

        - `user`: the user of rows that name none.
        - `key`: under a new one, rows without a trial are new observations. Under an old one, they are not.
        - `correct`: let a row replace or repeat a recorded reward. The old value stays in the ledger.
        - `ignore_unknown`: skip nodes that are not in the graph.
        - Other keywords say how to read a file, as in `read_graph`.

        Returns how many rows were `recorded`, `corrected`, `unchanged`, `blank` or `failed`. Raises
        `InputError`, naming the row, for a reward that differs from the recorded one, or a node or user that
        is not its trial's.

        ```python
        campaign.tell([{"trial": picks[0]["trial"], "reward": 0.5}])
        ```
        """
        from sparsebandit.campaign.tell import Sheet, tell

        sheet = Sheet(records.user_name(user), records.checked_key(key), correct, ignore_unknown, self.goal)
        return tell(self._cache, sheet, rows, table)

    def fail(self, trials: Trials) -> int:
        """Close trials that will never have a reward, and count those that were not closed already.

        They teach the model nothing, and their nodes are not offered to that user again unasked. A trial that
        has a reward is refused.

        ```python
        campaign.fail(picks[1]["trial"])
        ```
        """
        with self._cache.begin("write") as tx:
            return records.fail(tx, trials)

    def withdraw(self, trials: Trials) -> int:
        """Take back the mistaken rewards, or failures, of these trials, and count them.

        The trials are pending again, and the model is as if the rewards had never come. An observation from
        elsewhere counts as never made. A trial with nothing to withdraw is refused.

        ```python
        campaign.withdraw(picks[:2])
        ```
        """
        with self._cache.begin("write") as tx:
            return records.withdraw(tx, trials)

    def expire(self, older_than: timedelta | str, *, user: Name | None = None) -> int:
        """Stop waiting for picks pending so long, of one user or of all, and count them.

        `older_than` is a `timedelta`, or text such as "7d" or "12h". Late rewards are still taken.

        ```python
        campaign.expire("7d")
        ```
        """
        with self._cache.begin("write") as tx:
            return records.expire(tx.db, user, older_than)

    def rebase(
        self,
        basis: PathLike,
        *,
        prior_mean: Any = None,
        features: Any = None,
        cost: Any = None,
        reading: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Move to another saved basis, such as one from `Basis.extend`, keeping all trials.

        The prior mean, features and costs follow their nodes. They can be given as in `create`, for all nodes
        or for just the new ones; new nodes that get none have the average, with a warning. In the result,
        `moved` says that the basis is another, and `changed` that it is or that values were given.

        ```python
        basis.extend(sb.generators.lattice((10, 11))).save("new.basis")
        campaign.rebase("new.basis")
        ```
        """
        from sparsebandit.campaign.create import rebase

        return rebase(self._cache, basis, reading or {}, prior_mean=prior_mean, features=features, cost=cost)

    def copy(self, path: PathLike) -> Campaign:
        """Copy the whole campaign, as it is at one moment, to a new file or URL, and open the copy.

        The two then go their own ways, so stop all writers first if you are moving it.

        ```python
        backup = campaign.copy("backup.db")
        ```
        """
        from sparsebandit.campaign.create import copy

        copy(self._cache, ledger_at(path))
        return type(self)(path)

    def status(self, *, user: Name | None = None) -> dict[str, Any]:
        """The counts of trials, of one user or of all, what they have spent, and the settings.

        The counts balance: `asked` + `elsewhere` = `pending` + `expired` + `failed` + `recorded`.

        ```python
        print(campaign.status()["pending"])
        ```
        """
        with self._cache.begin("read") as tx:
            facts = records.status(tx, user)
        if facts["basis_problem"]:
            warnings.warn(facts["basis_problem"], stacklevel=2)
        return facts

    def export(self, *, user: Name | None = None, pending: bool = False) -> list[dict[str, Any]]:
        """Every trial, or the pending ones, with its state, times and notes. The rows can be told again.

        ```python
        waiting = campaign.export(pending=True)
        ```
        """
        with self._cache.begin("read") as tx:
            return records.export(tx, user, pending)

    def top(self, count: int = 10, *, user: Name | None = None, tried: bool | None = None) -> Predictions:
        """The `count` nodes with the best mean for `user`, with 95% intervals from `low` to `high`.

        `tried=True` lists only nodes that have a reward, and `tried=False` only the others, less those
        that failed. In a pooled campaign, `user` may be a newcomer. Figures may be blank, as in `ask`.

        ```python
        promising = [row["node"] for row in campaign.top(5, tried=False)]
        ```
        """
        from sparsebandit.campaign.reports.predictions import top

        return top(self._cache, user, count, tried)

    def explain(
        self,
        trial: int | None = None,
        *,
        node: NodeId | None = None,
        user: Name | None = None,
        count: int = 5,
    ) -> dict[str, Any]:
        """What made up the mean of either a `trial`'s pick when it was made, or a `node` now.

        `parts` splits the `mean` by source, and `why` says that in sentences. `influences` names the `count`
        rewards that moved it most, each with its `effect` and its `distance` in edges; `others` sums the
        rest. `mean` uses today's graph and corrected rewards, so it can differ from `mean_when_picked`.
        A pooled campaign has no `influences`, and its `note` says why. A blank mean has no `parts` or
        effects, and `blank_reason` says why.

        ```python
        print(campaign.explain(picks[0]["trial"])["why"])
        ```
        """
        from sparsebandit.campaign.reports.predictions import explain

        return explain(self._cache, trial, node, user, count)

    def report(
        self, *, user: Name | None = None, plot: PathLike | None = None, html: PathLike | None = None
    ) -> dict[str, Any]:
        """Is it working, and is it worth going on?

        `lift` is the gain of the model's picks over random play, with a 95% `interval`. `remaining` has an
        `estimate` and `interval` of the sum of the untried nodes' rewards. Both need random picks; until
        there are enough they are None, and a `message` says why. The `verdict` is "better", "worse",
        "unclear" (the interval holds 0), "too-early" or "no-holdout". `best` is the best node so far.
        Percentages and a table's results are not summed.

        With costs, rewards count `per` "cost". Losses count `per` "pick", and if their costs point the other
        way, the verdict is "trade-off".

        `plot` names an image of the lift to write, and `html` a self-contained page to send to colleagues.

        ```python
        print(campaign.report()["message"])
        ```
        """
        from sparsebandit.campaign.reports.report import make_report

        return make_report(self._cache, user, plot, html)

    def check_output(self, path: PathLike) -> None:
        """Raise `InputError` if `path` cannot be written, is the campaign's own ledger or basis, or is a
        sheet with results that have not been told."""
        with self._cache.begin("read") as tx:
            tx.check_output(path)
        if os.path.isfile(path) and os.path.getsize(path) and not os.fspath(path).lower().endswith(_PICTURES):
            from sparsebandit.campaign.sheet import refuse_untold

            refuse_untold(self._cache, path, self.goal)

    def __repr__(self) -> str:
        form = "{policy} on {nodes:,} nodes, {recorded:,} recorded, {pending:,} pending"
        try:
            with self._cache.begin("read") as tx:
                return f"Campaign({self.name!r}, {form.format_map(records.status(tx, None))})"
        except SparseBanditError:
            return f"Campaign({self.name!r}, unreadable)"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._kept.ledger,)

    @property
    def _cache(self) -> Cache:
        if self._kept.process != os.getpid():  # after a fork, another thread may seem to hold its lock
            self._kept = Cache(self._kept.ledger, self._kept.basis)
        return self._kept
