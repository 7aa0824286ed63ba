"""`suggest`: tells a table from a graph, and gives the picks back in the form that came in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, overload

from sparsebandit.errors import InputError
from sparsebandit.graph import as_graph, holds_graph
from sparsebandit.output import PathLike, check_distinct
from sparsebandit.spectrum import Basis
from sparsebandit.suggestion.graphs import suggest_nodes
from sparsebandit.suggestion.request import Request, criteria_of
from sparsebandit.suggestion.result import Suggestions

Limit = tuple[float | str | None, float | str | None] | str
_DIALECT = ("header", "delimiter", "decimal", "encoding", "sheet", "comments", "roles", "types")
_TABLE_READING = ("id_column", *_DIALECT)
_REWARD_READING = (*_TABLE_READING, "reward_column", "hit", "missing_reward", "ignore_unknown")


class _PandasOrPolars(Protocol):
    def to_numpy(self) -> Any: ...


_Frame = TypeVar("_Frame", bound=_PandasOrPolars)
_Eager = TypeVar("_Eager", covariant=True)


class _Lazy(Protocol[_Eager]):
    def collect(self) -> _Eager: ...


@overload
def suggest(table: _Frame, target: Any = None, count: int = 5, **options: Any) -> _Frame: ...
@overload
def suggest(table: _Lazy[_Frame], target: Any = None, count: int = 5, **options: Any) -> _Frame: ...
@overload
def suggest(table: object, target: Any = None, count: int = 5, **options: Any) -> Suggestions: ...
def suggest(
    table: Any,
    target: Any = None,
    count: int = 5,
    *,
    goals: Mapping[str, str | float] | Sequence[str] | None = None,
    limits: Mapping[str, Limit] | Sequence[str] | None = None,
    same: Iterable[str] | str = (),
    minimize: bool = False,
    budget: int | None = None,
    seed: int = 0,
    ignore: Any = (),
    features: Any = None,
    only: Any = None,
    exploration: float | None = None,
    html: PathLike | None = None,
    cache: bool = True,
    **reading: Any,
) -> Any:
    """The next `count` things to try, best first, each with its predicted `mean` and `sd`.

    - `table`: a pandas or polars frame, a list of dicts, the path of a CSV, xlsx or Parquet file, or a list
      of paths to read as one. Rows whose results are blank are the candidates. A result is a number, a
      bound such as `<1` or `n.d.`, or the word `running` or `failed`.
    - `target`: the column of results. With `minimize`, lower ones are better.
    - `goals`: in place of `target`, a dict from each column to "max", "min" or a number to come nearest to.
      With several, each measured one gets `NAME_mean` and `NAME_sd`. `["yield:max", "ph:7"]` serves too.
    - `limits`: a dict from each column to `(lowest, highest)`, with None for an open end, or to a text
      such as "water" or "!=DMF". An end may have a unit, as in "2 h". A measured column is learned, and each
      pick gets its `chance` of meeting all such limits. A column that is filled in for the candidates, such
      as a price, filters them. `["purity>=95", "solvent!=DMF"]` serves too.
    - `same`: settings that must be equal across the batch. Their values are chosen too.
    - `html`: where to write a page about the results so far and the picks.
    - Or `table` is a `Basis` or a graph that `embed` takes, and `target` is what is known: a dict from node
      to reward, a list of hits, or a file or frame of either. Each pick then has a `reason` too.
    - `features`: for a graph, a table or matrix of the nodes' attributes, as in `SpectralUCB`.
    - `only`: for a graph, the ids of the nodes that may be picked, or a file of them.
    - `budget`: the tries planned in all, those so far included. Exploration falls as it is used up.
    - `ignore`: columns of the table or the features to leave out. Ids and constant ones are left out unasked.
    - `exploration`: the weight of uncertainty. 0 takes the best predictions.
    - `cache`: whether to reuse and keep the basis in the cache on disk.
    - Other arguments, such as `sheet` and `decimal`, are as in `read_rewards`.

    A frame gives a frame of the chosen rows. A pandas one keeps its index, and has `attrs["columns"]` and
    `attrs["summary"]`. Anything else gives `Suggestions`, a list of dicts, which describes those two.
    A prediction that could not be trusted is NaN, and the summary's `notes` say why.

    Raises `InputError` for an unknown column or a cell that does not fit its column, and `ExhaustedError`
    if no candidate is left. With fewer left than `count`, it warns and gives them all.

    ```python
    picks = sb.suggest("runs.csv", "yield", 5, budget=50)
    picks = sb.suggest("runs.csv", goals={"yield": "max", "hours": "min"}, same=["temperature"])
    picks.save("next.xlsx")
    nodes = sb.suggest(graph, [12, 13, 22], 20)
    ```
    """
    request = Request(count, minimize, budget, exploration, seed, cache)
    if isinstance(table, Basis) or holds_graph(table):
        _check_options("a graph", reading, _REWARD_READING, goals=goals, limits=limits, same=same, html=html)
        if target is None:
            raise InputError("say what is known of the graph: a dict from node to reward, or a list of hits.")
        source = table if isinstance(table, Basis) else as_graph(table)
        return suggest_nodes(source, target, request, features, only, ignore, **reading)
    _check_options("a table", reading, _TABLE_READING, features=features, only=only)
    if goals is not None and (target is not None or minimize):
        raise InputError("`goals=` takes the place of `target=` and `minimize=`. Give one or the other.")
    if goals is None and not isinstance(target, str | int):
        raise InputError(
            "name the table's column of results in `target=`, or several in `goals=`. "
            "For known rewards or hits, give a graph first: see `read_graph`."
        )
    from sparsebandit.suggestion.sheet import paths_of, read_sheet
    from sparsebandit.suggestion.tables import Plan

    goals = {target: "min" if minimize else "max"} if goals is None else goals
    criteria = criteria_of(goals, {} if limits is None else limits)
    if html is not None:
        from sparsebandit.plots.page import check_page_path
        from sparsebandit.suggestion.report import write_report

        check_page_path(html)
        check_distinct(html, paths_of(table))
    if hasattr(table, "collect_schema"):  # a lazy polars frame may give its rows in another order each time
        table = table.lazy().collect()
    plan = Plan(read_sheet(table, criteria, ignore, **reading), request, same)
    picks = plan.suggestions(paths_of(table))
    if html is not None:
        write_report(html, plan, picks)
    predictions = {name: [pick[name] for pick in picks] for name in picks.predictions}
    if hasattr(table, "iloc"):
        frame = table.iloc[picks.rows].assign(**predictions)
        frame.attrs = {**frame.attrs, "columns": picks.columns, "summary": picks.summary}
        return frame
    is_polars = hasattr(table, "collect_schema")
    return table[picks.rows].with_columns(type(table)(predictions)) if is_polars else picks


def _check_options(kind: str, reading: dict[str, Any], known: tuple[str, ...], **foreign: Any) -> None:
    for name, value in foreign.items():
        if value is not None and not (isinstance(value, tuple | list) and not value):
            other = "a graph" if kind == "a table" else "a table"
            raise InputError(f"`{name}=` is for {other}, not for {kind}. Leave it out.")
    if unknown := [name for name in reading if name not in known]:
        options = f"Its options for reading are {', '.join(known)}."
        raise InputError(f"suggest takes no argument {unknown[0]!r} for {kind}. {options}")
