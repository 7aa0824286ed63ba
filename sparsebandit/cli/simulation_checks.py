"""Refuses flags of `run` and `compare` that do not go together, before any file is read."""

from collections.abc import Sequence

from sparsebandit import checks, progress
from sparsebandit.bandit import registry
from sparsebandit.cli.options import node_reading
from sparsebandit.cli.simulation_options import Request
from sparsebandit.errors import InputError
from sparsebandit.experiment.schedule import Schedule


def _check_takers(flag: str, takers: list[str], policies: Sequence[str], *, needed: bool) -> None:
    others = [name for name in policies if name not in takers]
    if needed and len(others) == len(policies):
        raise InputError(f"{flag} is for {', '.join(takers)}. Choose one of them, or leave it out.")
    if others:
        progress.remark(f"{flag} does not apply to {', '.join(others)}.")


def check_request(request: Request, policies: Sequence[str], users: int = 1) -> None:
    for name in policies:
        registry.check_name(name)
    checks.scale("--noise", request.noise, zero=True)
    checks.whole_number("--seed", request.seed)
    for flag, value in (("--budget", request.budget), ("--half-life", request.half_life)):
        if value is not None:
            checks.scale(flag, value)
    Schedule(request.steps or 1, lost=request.lost)
    flags = request.reward_reading.keys() - node_reading(request.reward_reading).keys()
    if request.rewards is None and flags:
        raise InputError(f"`{min(flags)}=` describes a rewards file. Give --rewards FILE too.")
    if users > 1 and flags:
        raise InputError(
            "--users reads whole columns. Leave out --reward-column, --hit and --missing-reward."
        )
    for option in ("model", "exploration", "prior_mean", "features", "half_life"):
        flag, value = f"--{option.replace('_', '-')}", getattr(request, option)
        takers = [name for name, entry in registry.POLICIES.items() if option in entry.takes]
        if option == "exploration" and isinstance(value, str):
            flag, takers = f"{flag} {value}", [name for name in takers if registry.POLICIES[name].formula]
            modelled = any("model" in registry.POLICIES[name].takes for name in policies if name in takers)
            if request.model == "adaptive" and modelled:
                raise InputError(
                    f"{flag} is for the paper model. Leave out --model adaptive, or give a number."
                )
        if value is not None:
            _check_takers(flag, takers, policies, needed=option != "model")
    if request.features is not None and (request.model == "paper" or isinstance(request.exploration, str)):
        raise InputError("the published model takes no --features. Use the adaptive model for them.")
