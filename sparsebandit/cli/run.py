"""`sparsebandit run`."""

import time
from contextlib import ExitStack

import click

from sparsebandit.cli.printing import json_option, peak_memory, print_json
from sparsebandit.cli.simulation_options import Request, input_files, simulation_options
from sparsebandit.output import check_csv_output, check_distinct, whole_file
from sparsebandit.plots.figure import check_figure_path


def _check_outputs(trace: str | None, plot: str | None, inputs: list[str | None]) -> None:
    if trace is not None:
        check_csv_output(trace, inputs)
    if plot is not None:
        check_figure_path(plot)
        check_distinct(plot, [*inputs, trace])


@click.command()
@click.argument("source", metavar="GRAPH|BASIS|TABLE|places")
@click.option("--policy", default="spectral-ts", metavar="NAME", help="The policy to play; see below.")
@click.option("--trace", metavar="T.csv", help="Write each step's node and reward.")
@click.option("--plot", metavar="P.png", help="Plot reward and regret, or the map for `places`.")
@json_option
@simulation_options
def command(source: str, policy: str, as_json: bool, request: Request) -> None:
    """Simulate one policy on known rewards.

    \b
      sparsebandit run edges.csv --rewards rewards.csv --steps 500 --no-repeat
      sparsebandit run screen.csv --target score --minimize --batch 100
      sparsebandit run places

    The score is 0 for random play and 1 for perfect play. Without --rewards, the reward is synthetic and
    smooth, which flatters the spectral policies. A table must have a result in every row.

    `places` needs the extra of that name, and no file. It joins each of GeoNames' places (CC BY 4.0) to its
    10 nearest, and looks for the most populous. With --rewards, keyed by GeoNames id, it seeks your reward.

    The papers' formulas for --exploration take C = 1, delta = 0.001 and R = --noise (0.01 without it, and
    0.5 with --clicks).

    \b
    Policies: spectral-ts, spectral-ucb, spectral-eliminator, linear-ts,
    linear-ucb, logistic-ts, logistic-ucb, thompson, ucb, neighbours,
    pagerank, random.
    """
    started = time.perf_counter()
    trace, plot = request.trace, request.plot
    _check_outputs(trace, plot, [source, *input_files(request)])

    from sparsebandit.cli import run_report, simulation_setup
    from sparsebandit.cli.simulation_checks import check_request
    from sparsebandit.experiment.driver import run_named

    check_request(request, [policy])
    setup = simulation_setup.prepare(simulation_setup.open_scenario(source, request), request, [policy])
    parts = setup.environments[0], setup.schedule, setup.objective, setup.known
    run = run_named(policy, setup.basis, *parts, request.seed, **setup.options)

    measures = ("total_reward", "random_reward", "best_reward", "regret", "score", "best_found", "total_cost")
    facts = {"policy": policy, "seed": request.seed, **setup.facts, "steps": len(run.nodes)}
    facts |= {name: getattr(run, name) for name in measures}
    facts |= {name: getattr(request, name) for name in ("model", "exploration", "half_life")}
    facts["best_nodes"] = [node | setup.scenario.about(node["node"]) for node in run.best_nodes()]
    facts["seconds_per_step"] = run.seconds / len(run.nodes)
    with ExitStack() as held:  # the plot appears only once the trace is written too
        if plot is not None:
            run_report.write_plot(held.enter_context(whole_file(plot)), setup, run, facts)
        if trace is not None:
            run_report.write_trace(trace, setup, run)
    facts |= {"seconds": time.perf_counter() - started, "peak_memory_bytes": peak_memory()}
    if as_json:
        print_json(facts)
    else:
        run_report.print_summary(setup, run, facts)
