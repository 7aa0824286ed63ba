"""Plays tables with BayBE's defaults, and prints a line of JSON for each run.

python -m benchmarks.baybe_peer DATA TABLE:SEED [TABLE:SEED ...]
"""

import json
import sys
from pathlib import Path

import torch
from baybe import Campaign
from baybe.objectives import ParetoObjective
from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter
from baybe.searchspace import SearchSpace
from baybe.targets import NumericalTarget

from benchmarks import lab_tasks


def player(table, goals):
    """The search space is made once, and is not timed."""
    settings = table.drop(columns=list(goals))
    parameters = [
        NumericalDiscreteParameter(name, sorted(set(column)))
        if column.dtype.kind in "if"
        else CategoricalParameter(name, sorted(set(column)), encoding="OHE")
        for name, column in settings.items()
    ]
    distinct = settings.drop_duplicates()
    space = SearchSpace.from_dataframe(distinct.reset_index(drop=True), parameters)
    targets = [NumericalTarget(name, minimize=aim == "min") for name, aim in goals.items()]
    objective = ParetoObjective(targets) if len(targets) > 1 else targets[0].to_objective()

    def choose(tried, seed):
        torch.manual_seed(seed)
        campaign = Campaign(space, objective, allow_recommending_already_measured=False)
        campaign.add_measurements(table.loc[tried])
        return distinct.index[campaign.recommend(lab_tasks.BATCH).index].tolist()

    return choose


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, seed in (run.split(":") for run in sys.argv[2:]):
        table = lab_tasks.load(Path(sys.argv[1]), name)
        tried, seconds = lab_tasks.play(len(table), player(table, lab_tasks.GOALS[name]), int(seed))
        print(json.dumps({"table": name, "seed": int(seed), "tried": tried, "seconds": seconds}), flush=True)
