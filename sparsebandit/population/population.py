"""`Population`: ids, checks, pending picks and a lock, over a pool."""

import hashlib
import threading
import time
from collections.abc import Iterable, Mapping
from copy import deepcopy
from datetime import timedelta
from typing import Any, Self

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.core import Core
from sparsebandit.bandit.model_core import checked_half_life
from sparsebandit.bandit.policy import checked_reward, paired
from sparsebandit.bandit.side_information import check_basis
from sparsebandit.bandit.spectral import write_archive
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.ids import NodeId
from sparsebandit.output import PathLike
from sparsebandit.population import state as states
from sparsebandit.population.pool import SETTINGS, Pool
from sparsebandit.population.reward_log import History, read_history, user_name
from sparsebandit.population.state import Picks, State
from sparsebandit.spectrum import Basis

_USERS_AT_ONCE = 256

User = str | int


class Population:
    """A recommender for many users on one basis. Each user starts from what all the others have shown.

    Users are text or whole numbers, and need no introduction. Every method is safe to call from several
    threads, and a call that raises has changed nothing. A population can be pickled.

    - `history`: a frame or file with a user, a node and a reward in each row. Without a column of rewards,
      each row is a click that pays 1. Rows whose node the graph lacks are left out, with a warning.
    - `missing_reward`: the reward of the pairs of user and node that the history lacks. Give 0 for a log of
      clicks or purchases. A node that the history never names counts as new, but see `recommend`.
    - `repeat`: if False, no user is offered a node twice, or one in their history.
    - `budget`: the tries planned for each user, not counting their history. It is no hard limit.
    - `minimize`: lower rewards are better.
    - `cost`: for each node, in the order of `basis.ids`. Picks then go by reward per cost.
    - `half_life`: a reward counts half after this many more rewards, from all users together. The rows
      of a history count too, in the order of its column of times, or else oldest first.
    - `features`: as for a policy. Like the graph, they describe nodes that have few rewards.
    - `exploration`: scales all exploring. At 0, every pick has the largest expected reward.
    - `search`: "auto", "scan" or "index". It changes the speed only.
    - Other keywords say how to read the history, as for `read_ratings`.

    A bad setting or row of history raises `InputError`, which names it.

    ```python
    population = sb.Population(basis, history="clicks.csv", missing_reward=0, repeat=False)
    node = population.select("ann")
    population.update("ann", node, 1.0)
    ```
    """

    def __init__(
        self,
        basis: Basis,
        history: Any = None,
        *,
        missing_reward: float | None = None,
        repeat: bool = True,
        budget: float | None = None,
        minimize: bool = False,
        cost: Any = None,
        half_life: float | None = None,
        features: Any = None,
        exploration: float | None = None,
        seed: int = 0,
        search: str = "auto",
        **reading: Any,
    ) -> None:
        arguments = locals()
        settings = {name: arguments[name] for name in (*SETTINGS, "cost", "features", "search")}
        check_basis(basis, "a population")
        if history is not None and not isinstance(history, History):
            half_life = None if half_life is None else checked_half_life(half_life)
            history = read_history(history, basis.graph, missing_reward, half_life, **reading)
        elif unused := [*reading, *["missing_reward"] * (missing_reward is not None and history is not None)]:
            raise InputError(
                f"`{unused[0]}=` is no setting of a population without a table of history to read."
            )
        pool, seed = Pool(basis, history, **settings), checks.whole_number("seed", seed)
        self._start(State(pool, seed, {}, history and history.summary(), basis.graph))

    def _start(self, state: State) -> Self:
        self._state, self._lock = state, threading.Lock()
        state.pool.shared()  # the first request should not wait for the fit
        return self

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            return *states.contents(self._state), self._state.pool.basis, self._state.pool.search

    def __setstate__(self, stored: tuple[Any, ...]) -> None:
        self._start(states.restored(*stored))

    def __repr__(self) -> str:
        facts = self.summary()
        return "<Population: {users:,} users with {rewards:,} rewards, on {nodes:,} nodes>".format(**facts)

    def summary(self) -> dict[str, Any]:
        """The counts of `nodes`, `users`, `rewards` and `pending` picks, and how the `history` was read.

        `history["unknown"]` counts its rows that were left out because the graph lacks their node.
        """
        with self._lock:
            pool, served = self._state.pool, self._state.picks
            return {
                "nodes": pool.basis.n_nodes,
                "users": len(pool.log.numbers.keys() | served.keys()),
                "rewards": pool.log.size,
                "pending": sum(len(picks.pending) for picks in served.values()),
                "history": deepcopy(self._state.history),
            }

    def select(self, user: User, among: Iterable[NodeId] | None = None) -> NodeId:
        """The next node for `user`, out of `among` if given. It is pending until `update` or `cancel`.

        Raises `InputError` for an unknown node, and `ExhaustedError` if none is left.

        ```python
        node = population.select("bob", among=[3, 14, 15])
        ```
        """
        return self.select_many(user, 1, among)[0]

    def select_many(self, user: User, count: int, among: Iterable[NodeId] | None = None) -> list[NodeId]:
        """A batch of `count` distinct nodes for `user`. Raises `ExhaustedError` if too few are left.

        ```python
        page = population.select_many("bob", 4)
        ```
        """
        name, count = user_name(user), checks.whole_number("count", count)
        with self._lock:
            basis, picks = self._state.pool.basis, self._state.picks.get(name) or Picks()
            picks.add(rows := self._core(name, picks).select(count, self._rows(among)))
            self._state.picks[name] = picks
        return [basis.ids.item(row) for row in rows]

    def update(self, user: User, node: NodeId, reward: float) -> None:
        """Learn a user's reward of any node, selected or not, at any time.

        Raises `InputError` for an unknown node, or a reward that is not finite.

        ```python
        population.update("bob", node, 0.0)
        ```
        """
        value = checked_reward(node, reward, "cancel(user, node)")
        with self._lock:
            self._learn(user_name(user), np.array([self._state.nodes.row_of(node)]), value)

    def update_many(
        self,
        user: User,
        nodes: Iterable[NodeId] | Mapping[NodeId, float],
        rewards: Iterable[float] | Mapping[NodeId, float] | None = None,
    ) -> None:
        """`update` for each of one user's nodes in turn, which are paired with rewards as on a policy.

        ```python
        population.update_many("bob", {page[0]: 1.0, page[1]: 0.0})
        ```
        """
        with self._lock:
            self._learn(user_name(user), *paired(self._state.nodes, nodes, rewards))

    def cancel(self, user: User, node: NodeId) -> None:
        """Stop waiting for the user's oldest pending pick of `node`. Without repeats it stays used up.

        Raises `InputError` if it is not pending.

        ```python
        population.cancel("bob", page[2])
        ```
        """
        name = user_name(user)
        with self._lock:
            if not self._cancel(self._state.picks.get(name) or Picks(), [self._state.nodes.row_of(node)]):
                raise InputError(f"node {node!r} is not pending for user {name!r}: nothing to cancel.")

    def expire(self, older_than: timedelta, *, user: User | None = None) -> int:
        """Cancel the picks that have been pending so long, of one user or of all, and count them.

        Late rewards are still taken. Without repeats, the nodes stay used up.

        ```python
        from datetime import timedelta

        population.expire(timedelta(days=7))
        ```
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InputError(f"older_than must be a timedelta from 0 up, not {older_than!r}.")
        count = 0
        with self._lock:
            deadline = time.time() - older_than.total_seconds()
            for picks in self._served(user).values():
                count += self._cancel(picks, [row for _, row, since in picks.pending if since <= deadline])
        return count

    def predict(self, user: User, nodes: Iterable[NodeId]) -> tuple[Values, Values]:
        """The mean and deviation of each node's expected reward for `user`, without the noise.

        Where rewards are yes or no, the means lie between the two values.

        ```python
        mean, deviation = population.predict("bob", basis.ids)
        ```
        """
        with self._lock:
            return self._core(user_name(user), Picks()).predict(self._state.pool.basis.graph.rows_of(nodes))

    def recommend(
        self,
        users: Iterable[User],
        n: int = 10,
        among: Iterable[NodeId] | None = None,
        *,
        allow_fewer: bool = False,
    ) -> list[list[NodeId]]:
        """For each user in turn, a list of the `n` nodes with the best expected rewards, best first.

        It changes nothing: it does not explore, and no node becomes pending. Without repeats it leaves out
        what a user has had. If a user has fewer than `n` nodes left, it raises `ExhaustedError`, or with
        `allow_fewer` gives them a shorter list.

        Under `missing_reward`, a node that the history never names may be new or merely unsold. It comes
        after all others until it has paid someone more than that. `select` tries such nodes.

        ```python
        for_ann, for_bob = population.recommend(["ann", "bob"], 10)
        ```
        """
        if isinstance(users, str | bytes) or not isinstance(users, Iterable):
            raise InputError(f"expected a list of users, not {users!r}. Put a single user in a list.")
        names, n = list(map(user_name, users)), checks.whole_number("n", n, 1)
        with self._lock:
            state, candidates = self._state, self._rows(among)
        offered = state.pool.basis.n_nodes if candidates is None else len(candidates)
        if n > offered and not allow_fewer:
            raise ExhaustedError(f"out of nodes: asked for {n:,}, with {offered:,} to offer. Ask for fewer.")
        lists: list[list[NodeId]] = []
        for start in range(0, len(names), _USERS_AT_ONCE):
            group = names[start : start + _USERS_AT_ONCE]
            with self._lock:  # taken for one group at a time, so that other requests get their turn
                closed = [picks.unanswered() if picks else [] for picks in map(state.picks.get, group)]
                rows = state.pool.best_rows(group, max(min(n, offered), 1), candidates, closed)
            lengths = (rows >= 0).sum(axis=1)
            if lengths.min() < n and not allow_fewer:
                raise ExhaustedError(
                    f"out of nodes for user {group[lengths.argmin()]!r}: asked for {n:,}, with "
                    f"{lengths.min():,} left to offer. Ask for fewer, or pass `allow_fewer=True`."
                )
            nodes = state.pool.basis.ids[rows].tolist()
            lists += [best[:length] for best, length in zip(nodes, lengths.tolist(), strict=True)]
        return lists

    def export(self, *, user: User | None = None, pending: bool = False) -> list[dict[str, Any]]:
        """Every reward, of one user or of all, as records of `user`, `node` and `reward`.

        The history comes first: oldest first under `half_life`, and else sorted. The later rewards follow in
        order. With `pending`, it gives the unanswered picks instead, whose reward is None.

        ```python
        rewards = population.export(user="bob")
        ```
        """
        lines: Iterable[tuple[str, int, float | None]]
        with self._lock:
            ids, log = self._state.nodes.ids, self._state.pool.log
            if pending:
                served = self._served(user).items()
                lines = [(name, row, None) for name, picks in served for _, row, _ in picks.pending]
            else:
                lines = log.lines(None if user is None else user_name(user))
        return [{"user": name, "node": ids.item(row), "reward": reward} for name, row, reward in lines]

    def rebase(self, basis: Basis, *, features: Any = None, cost: Any = None) -> dict[str, int]:
        """Move to another basis, such as one from `Basis.extend`, keeping every user, reward and pick.

        Nodes are matched by id. One that has gone is no longer offered, but its rewards still count.
        `features` and `cost` are for all the nodes of `basis`. If they are not given, the old ones follow
        their nodes, and new nodes get the average. Returns the counts of `new_nodes` and `gone_nodes`.

        ```python
        basis = basis.extend(sb.generators.lattice((10, 11)))
        population.rebase(basis)
        ```
        """
        check_basis(basis, "a population")
        with self._lock:
            old, state = self._state.pool.basis, states.rebased(self._state, basis, features, cost)
            state.pool.shared()
            self._state = state
        kept = int((basis.graph.find_rows(old.ids) >= 0).sum())
        return {"new_nodes": basis.n_nodes - kept, "gone_nodes": old.n_nodes - kept}

    def save(self, path: PathLike) -> None:
        """Write all but the basis. After `load` the population goes on exactly as an unbroken run would.

        ```python
        population.save("population.npz")
        ```
        """
        with self._lock:
            contents = states.contents(self._state)
        write_archive(path, *contents, kind=states.KIND)

    @classmethod
    def load(cls, path: PathLike, basis: Basis, *, search: str = "auto") -> Self:
        """Read what `save` wrote. Raises `InputError` unless `basis` is the one that it ran on.

        ```python
        population = sb.Population.load("population.npz", basis)
        ```
        """
        return cls.__new__(cls)._start(states.read(path, basis, search))  # noqa: SLF001

    def _rows(self, among: Iterable[NodeId] | None) -> Rows | None:
        """Nodes that have left with a `rebase` are passed over."""
        if among is None:
            return None
        rows = np.unique(self._state.nodes.rows_of(among))
        return rows[rows < self._state.pool.basis.n_nodes]

    def _served(self, user: User | None) -> dict[str, Picks]:
        picks = self._state.picks
        return picks if user is None else {name: picks[name] for name in [user_name(user)] if name in picks}

    def _core(self, name: str, picks: Picks) -> Core:
        digest = hashlib.blake2b(f"{self._state.seed} {name}".encode(), digest_size=8).digest()
        core = self._state.pool.core(name, int.from_bytes(digest) >> 1, picks.unanswered())
        core.picks = picks.count
        return core

    def _learn(self, name: str, rows: Rows, rewards: Values) -> None:
        self._state.pool.learn([name] * len(rows), rows, rewards)
        if picks := self._state.picks.get(name):
            picks.release(rows.tolist())

    def _cancel(self, picks: Picks, rows: list[int]) -> int:
        """All of `rows` are pending, or none is. Returns how many were."""
        count = picks.release(rows)
        if count and (not self._state.pool.repeat or self._state.pool.budget is not None):
            picks.cancelled += rows
        return count
