"""The policies made of a model and a rule, and their files: NumPy .npz archives with a JSON header."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, Self, cast

import numpy as np

from sparsebandit.bandit import Values
from sparsebandit.bandit.adaptive.belief import AdaptiveModel
from sparsebandit.bandit.belief import Model, StoredBelief
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.bandit.published import PaperModel
from sparsebandit.bandit.rules import Rule, Thompson, UpperBound
from sparsebandit.errors import InputError, SparseBanditError
from sparsebandit.output import PathLike, whole_file
from sparsebandit.spectrum import Basis

Arrays = dict[str, Any]

MODELS: dict[str, Any] = {"adaptive": AdaptiveModel, "paper": PaperModel}
_OPTIONAL = ("budget", "minimize", "half_life")  # stored only when they are set


def settings_of(policy: Policy[Any]) -> dict[str, Any]:
    """Everything that defines the policy but its seed and its values for each node."""
    core: ModelCore = core_of(policy)
    name = next((name for name, model in MODELS.items() if type(core.model) is model), None)
    if name is None:
        raise InputError("only a policy with AdaptiveModel or PaperModel can be stored.")
    model = {"name": name, **asdict(core.model)}  # type: ignore[call-overload]
    always = {"policy": policy.name, "model": model, "exploration": core.exploration, "repeat": core.repeat}
    return always | {key: value for key in _OPTIONAL if (value := getattr(core, key))}


def arguments_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that make a policy with these settings."""
    fields = dict(settings["model"])
    if fields.get("revision") in (1, 2):  # both are refitted by today's model
        del fields["revision"]
    model = MODELS[fields.pop("name")](**fields)
    optional = {key: settings[key] for key in _OPTIONAL if key in settings}
    return {"model": model, "exploration": settings["exploration"], "repeat": settings["repeat"], **optional}


# Version 2 added budget, minimize, cost and half_life. In version 3 the default model keeps only its history.
VERSION = 3


def write_archive(path: PathLike, header: dict[str, Any], arrays: Arrays, kind: str = "policy") -> None:
    """`header` may give a `version`, for a `kind` of file that counts its own."""
    text = json.dumps({"format": f"sparsebandit {kind}", "version": VERSION, **header})
    with whole_file(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)


@contextmanager
def read_archive(
    source: PathLike, basis: object, kind: str = "policy", newest: int = VERSION
) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the header and the arrays. What goes wrong with them in the block is reported as damage."""
    try:
        with zipfile.ZipFile(source) as archive:
            # `write_archive` never compresses, and so nothing here can expand beyond the file's size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] != f"sparsebandit {kind}":
            raise ValueError("it has another format")
        if header["version"] > newest:
            raise InputError(f"{source} was saved by a newer sparsebandit. Upgrade to open it.")
        if header["basis"] != getattr(basis, "fingerprint", None):
            raise InputError(f"{source} was saved with another basis. Give the Basis that it ran on.")
        yield header, arrays
    except SparseBanditError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{source} is not a saved {kind}, or is damaged ({error}).") from error


def with_whole_rewards(snapshot: Arrays, prior_mean: Values | None) -> Arrays:
    """The first model, whose snapshots have an "anchor", stored each reward less its node's prior mean.

    Adding that back may be out in the last bit, and a 1 would then no longer be a hit. So each reward is the
    shortest decimal that gives the stored difference.
    """
    if "anchor" not in snapshot or prior_mean is None:
        return snapshot

    def whole(difference: float, prior: float) -> float:
        shortest = (0.0, *(float(f"{difference + prior:.{digits}e}") for digits in range(17)))
        return next((reward for reward in shortest if reward - prior == difference), difference + prior)

    rewards = map(whole, snapshot["rewards"].tolist(), prior_mean[snapshot["rows"]].tolist())
    return {**snapshot, "rewards": np.fromiter(rewards, np.float64)}


class SpectralPolicy(Policy[ModelCore]):
    """A policy on a basis. `SpectralTS` and `SpectralUCB` are two, and take these arguments.

    - `basis`: from `embed` or `Basis.load`.
    - `model`: by default `AdaptiveModel()`. Or `PaperModel()`, or a `parts.Model` of your own.
    - `exploration`: scales the posterior's deviation, and 0 is greedy. By default the model sets it.
    - `seed`: with the rewards, it fixes every pick.
    - `repeat`: if false, a node that was selected or updated is never offered again.
    - `search`: "auto", "scan" or "index". It changes the speed only.
    - `prior_mean`: a guess at each node's reward, in the order of `basis.ids`, or a file or frame with ids.
    - `features`: the nodes' attributes: a file or frame with ids, or an array or sparse matrix with a row for
      each node. `PaperModel` takes none.
    - `budget`: the tries planned in all, a warm start included. The default model explores early and stops
      before the end. It is no hard limit.
    - `minimize`: whether lower rewards are better. Rewards, priors and predictions all keep your sign.
    - `cost`: what a try of each node costs, in the order of `basis.ids`. The policy then seeks reward per
      cost, and `budget` is in units of cost. Where no reward can be a gain on zero, as when a positive
      quantity is minimised, it seeks the gain on the worst reward so far, per cost.
    - `half_life`: the number of later rewards after which a reward counts half, for rewards that drift.

    Values for each node go by position, so a pandas object indexed in another order is refused. A bad
    argument raises `InputError`, and a call that raises has changed nothing. A policy is for one thread at a
    time, but any number of policies can share a basis.

    To use a rule of your own, subclass this and set `rule`:

    ```python
    class Greedy:
        random = False

        def query(self, posterior, key, exploration):
            return sb.parts.Query(posterior.mean(), key)

    class SpectralGreedy(sb.SpectralPolicy):
        rule = Greedy()

    policy = SpectralGreedy(basis, repeat=False)
    ```
    """

    rule: ClassVar[Rule]

    def __init__(
        self,
        basis: Basis,
        *,
        model: Model | None = None,
        exploration: float | None = None,
        seed: int = 0,
        repeat: bool = True,
        search: str = "auto",
        prior_mean: Any = None,
        features: Any = None,
        budget: float | None = None,
        minimize: bool = False,
        cost: Any = None,
        half_life: float | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        if not isinstance(rule := getattr(self, "rule", None), Rule) or isinstance(rule, type):
            raise InputError("a SpectralPolicy needs a subclass whose `rule` is an instance of a parts.Rule.")
        core = ModelCore(rule=rule, **arguments)
        super().__init__(basis.graph, core, getattr(self, "name", type(self).__name__))

    @property
    def blank_reason(self) -> str | None:
        """Why `predict` gives NaN, or None if it gives numbers."""
        return self._core.blank_reason()

    def save(self, path: PathLike) -> None:
        """Write all but the basis. After `load` the policy goes on exactly as an unbroken run would.

        Raises `InputError` if `path` cannot be written.

        ```python
        policy.save("policy.npz")
        ```
        """
        core, side = self._core, self._core.side
        header = settings_of(self) | {"seed": core.seed, "picks": core.picks, "basis": side.basis.fingerprint}
        pending = sorted((pick, row) for row, picks in core.pending.items() for pick in picks)
        arrays = cast(StoredBelief, core.belief).snapshot()
        arrays |= {"pending": np.array(pending, dtype=np.int64).reshape(-1, 2), "spent": core.closed.rows()}
        totals = [core.rewards, core.used]
        if side.features is not None:
            arrays |= side.features.arrays()
        if side.prior_mean is not None:
            arrays["prior_mean"] = core.sign * side.prior_mean
        if core.costs is not None:
            arrays["cost"], totals = core.costs.array, [*totals, core.costs.worst, core.costs.best]
        write_archive(path, header, arrays | {"totals": np.array(totals, dtype=np.float64)})

    @classmethod
    def load(cls, path: PathLike, basis: Basis, *, search: str = "auto") -> Self:
        """Read what `save` wrote. `search` is as for a new policy.

        Raises `InputError` for a damaged file, another class of policy, or a `basis` that it did not run on.

        ```python
        sb.SpectralTS(basis).save("policy.npz")
        policy = sb.SpectralTS.load("policy.npz", basis)
        ```
        """
        with read_archive(path, basis) as (header, arrays):
            given: dict[str, Any] = {name: arrays.get(name) for name in ("prior_mean", "cost")}
            if any(name.startswith("feature") for name in arrays):
                from sparsebandit.build.attributes.features import NodeFeatures

                given["features"] = NodeFeatures.from_arrays(arrays, basis.ids)
            policy = cls(basis, seed=header["seed"], search=search, **arguments_of(header), **given)
            if (name := header["policy"]) != policy.name:
                kind = {kind.name: kind.__name__ for kind in (SpectralTS, SpectralUCB)}.get(name, name)
                raise InputError(f"{path} holds a {kind}. Load it with that class.")
            policy._restore(arrays, header["picks"])
        return policy

    def _restore(self, arrays: dict[str, Any], picks: int) -> None:
        core, told = self._core, arrays.get("rows", np.zeros(0))
        named = np.concatenate([arrays["spent"], arrays["pending"][:, 1], told])
        if not ((named >= 0) & (named < core.n_nodes)).all():
            raise ValueError("it names nodes outside the graph")
        cast(StoredBelief, core.belief).restore(with_whole_rewards(arrays, core.side.prior_mean))
        core.spend(arrays["spent"])
        for pick, row in arrays["pending"].tolist():
            core.hold(pick, row)
        totals = arrays["totals"].tolist() if "totals" in arrays else [len(told), core.used]  # version 1
        core.picks, core.rewards, core.used = picks, int(totals[0]), totals[1]
        if core.costs is not None:
            core.costs.worst, core.costs.best = totals[2:]


class SpectralTS(SpectralPolicy):
    """Thompson sampling on a basis: plays the best node under a draw from the posterior.

    `SpectralPolicy` lists the arguments, methods and errors.

    ```python
    policy = sb.SpectralTS(basis, budget=20, repeat=False)
    for _ in range(20):
        node = policy.select()
        policy.update(node, rewards[graph.row_of(node)])
    ```
    """

    name, rule = "spectral-ts", Thompson()


class SpectralUCB(SpectralPolicy):
    """Plays the node with the largest upper confidence bound.

    `SpectralPolicy` lists the arguments, methods and errors.

    ```python
    policy = sb.SpectralUCB(basis, minimize=True)
    batch = policy.select_many(20)
    ```
    """

    name, rule = "spectral-ucb", UpperBound()
