"""`suggest`: tells a table from a graph, and gives the picks back in the form that came in."""

from typing import Any

from sparsebandit.build.candidates import read_candidates
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis
from sparsebandit.suggestion.graphs import suggest_nodes
from sparsebandit.suggestion.request import Request
from sparsebandit.suggestion.result import Suggestions
from sparsebandit.suggestion.tables import suggest_rows

_TABLE_READING = (
    "id_column",
    "roles",
    "types",
    "header",
    "delimiter",
    "decimal",
    "encoding",
    "sheet",
    "comments",
)
_REWARD_READING = (*_TABLE_READING, "reward_column", "hit", "missing_reward", "ignore_unknown")


def suggest(
    table: Any,
    target: Any,
    count: int = 5,
    *,
    minimize: bool = False,
    budget: int | None = None,
    seed: int = 0,
    ignore: Any = (),
    features: Any = None,
    exploration: float | None = None,
    cache: bool = True,
    **reading: Any,
) -> Any:
    """The next `count` things to try, best first, each with its predicted `mean` and `sd`.

    - `table`: a pandas or polars frame, or the path of a CSV, xlsx or Parquet file. Rows with a number in
      the column `target` are the results so far, and rows where it is blank are the candidates.
      Until two results differ, the batch is well spread, and `mean` and `sd` are NaN.
    - Or `table` is a `Graph` or `Basis`, and `target` is what is known: a dict from node to reward, a list
      of hits, or a file or frame of either.
    - `minimize`: whether lower results are better.
    - `budget`: the tries planned in all, those so far included. Exploration falls as it is used up.
    - `ignore`: columns to leave out. Ids, running numbers and constant columns are left out unasked.
    - `features`: for a graph, a row of numbers for each node, as in `SpectralUCB`.
    - `exploration`: as in `SpectralUCB`, whose rule chooses. 0 takes the best predictions.
    - `cache`: whether to reuse and keep the basis in the cache on disk.
    - Other arguments, such as `sheet` and `decimal`, are as in `read_rewards`.

    A frame gives a frame of the chosen rows. A pandas one keeps its index, and says in `attrs["columns"]`
    how each column was understood. Anything else gives `Suggestions`, a list of dicts.

    Raises `InputError` for an unknown column or a cell that does not fit its column, and `ExhaustedError`
    if no candidate is left. With fewer left than `count`, it warns and gives them all.

    ```python
    picks = sb.suggest("runs.csv", "yield", 5, budget=50)
    nodes = sb.suggest(graph, [12, 13, 22], 20)
    ```
    """
    request = Request(count, minimize, budget, exploration, seed, cache)
    if isinstance(table, Graph | Basis):
        _check_reading(reading, _REWARD_READING, "a graph")
        if ignore:
            raise InputError("`ignore=` names columns of a table, and a graph has none. Leave it out.")
        return suggest_nodes(table, target, request, features, **reading)
    _check_reading(reading, _TABLE_READING, "a table")
    if features is not None:
        raise InputError("`features=` is for a graph. Add them to the table as columns.")
    if not isinstance(target, str | int):
        raise InputError(
            "`target=` must be the name of the table's column of results. "
            "For known rewards or hits, give a Graph or a Basis first: see `read_graph`."
        )
    picks = suggest_rows(read_candidates(table, target=target, ignore=ignore, **reading), request)
    return _in_frame(table, picks)


def _check_reading(reading: dict[str, Any], known: tuple[str, ...], kind: str) -> None:
    if unknown := [name for name in reading if name not in known]:
        raise InputError(
            f"suggest takes no argument {unknown[0]!r} for {kind}. "
            f"Its options for reading are {', '.join(known)}."
        )


def _in_frame(table: Any, picks: Suggestions) -> Any:
    predictions = {name: [pick[name] for pick in picks] for name in list(picks[0])[-2:]}
    if hasattr(table, "iloc"):
        frame = table.iloc[picks.rows].assign(**predictions)
        frame.attrs = {**frame.attrs, "columns": picks.columns, "summary": picks.summary}
        return frame
    if hasattr(table, "collect_schema"):  # polars, perhaps lazy
        frame = table.lazy().collect()[picks.rows]
        return frame.hstack(type(frame)(predictions))
    return picks
