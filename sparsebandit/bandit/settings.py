"""A policy's settings as JSON, which policy files, campaigns and populations store."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.adaptive.belief import AdaptiveModel
from sparsebandit.bandit.models.paper import PaperModel
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.errors import InputError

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
