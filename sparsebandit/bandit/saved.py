"""What is stored of a policy: its settings as JSON, and a NumPy .npz archive with a JSON header."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from sparsebandit.bandit import Values
from sparsebandit.bandit.adaptive.belief import AdaptiveModel
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.bandit.published import PaperModel
from sparsebandit.errors import InputError, SparseBanditError
from sparsebandit.output import PathLike, whole_file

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
