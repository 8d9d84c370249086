"""A study's results: means and paired differences over seeds, and which arm is the best where one surely is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from foresight.evaluation.intervals import estimate
from foresight.io import Record
from foresight.workflow.grid import DONE, FAILED


@dataclass(frozen=True)
class CellResult:
    """What is known of one cell."""

    axes: Record  # its model, task, arm and seed
    state: str
    evaluations: Sequence[str]
    figures: Sequence[Record] = ()  # once it is done


Column = tuple[str, str]  # an evaluation and a metric
Arms = Mapping[str, Sequence[CellResult]]  # of one model and task, each with the same seeds in the same order


def summarise(cells: Sequence[CellResult], compare_with: Sequence[str] = ()) -> list[Record]:
    """Returns a row for each model, task, arm, evaluation and metric. An arm with an unfinished seed has no mean.

    A difference from the arm `ppo` in `reward` goes by `reward_minus_ppo`.
    """
    blocks: dict[tuple[str, str], dict[str, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        blocks[cell.axes["model"], cell.axes["task"]][cell.axes["arm"]].append(cell)
    known = dict.fromkeys((row["evaluation"], row["metric"]) for cell in cells for row in cell.figures)
    return [row for arms in blocks.values() for row in _block(arms, list(known), compare_with)]


def _block(arms: Arms, known: Sequence[Column], compare_with: Sequence[str]) -> Iterator[Record]:
    own = dict.fromkeys(name for seeds in arms.values() for cell in seeds for name in cell.evaluations)
    columns = [column for name in own for column in [c for c in known if c[0] == name] or [(name, "")]]
    found = {(arm, column): _figures(seeds, column) for arm, seeds in arms.items() for column in columns}
    best = {column: _surely_best({arm: found[arm, column] for arm in arms}) for column in columns}
    for (arm, column), rows in found.items():
        if rows or _state(arms[arm]) != DONE:
            alone = {end: rows[0][end] for end in ("low", "high")} if len(rows) == 1 else {}  # over its games
            row = _row(arms[arm], column, [row["mean"] for row in rows]) | alone
            yield row | {"best": best[column] == arm, "goal": rows[0]["goal"] if rows else ""}
    rivals = [arm for arm in compare_with if arm in arms]
    for rank, other in enumerate(rivals):
        for arm, (evaluation, metric) in found:
            gains = _gains(found[arm, (evaluation, metric)], found[other, (evaluation, metric)])
            if gains and arm not in rivals[: rank + 1]:
                row = _row(arms[arm], (evaluation, f"{metric}_minus_{other}"), gains)
                yield row | {"less": other, "goal": found[arm, (evaluation, metric)][0]["goal"]}


def _figures(seeds: Sequence[CellResult], column: Column) -> list[Record]:
    """Returns a figure for each seed, or none at all: a mean never leaves out a seed that went wrong."""
    rows = [row for cell in seeds for row in cell.figures if (row["evaluation"], row["metric"]) == column]
    return rows if len(rows) == len(seeds) else []


def _gains(ours: Sequence[Record], theirs: Sequence[Record]) -> list[float]:
    return [one["mean"] - other["mean"] for one, other in zip(ours, theirs, strict=True)] if ours and theirs else []


def _surely_best(by_arm: Mapping[str, Sequence[Record]]) -> str | None:
    """Names the arm whose paired interval is clear of every other arm's figure, on the better side."""
    if len(by_arm) < 2 or not all(by_arm.values()):
        return None
    sign = {"higher": 1, "lower": -1}.get(next(iter(by_arm.values()))[0]["goal"], 0)
    for arm, own in by_arm.items():
        leads = ([sign * gain for gain in _gains(own, rows)] for other, rows in by_arm.items() if other != arm)
        if all((estimate(lead, range(len(lead)), is_rate=False).low or 0) > 0 for lead in leads):
            return arm
    return None


def _state(seeds: Sequence[CellResult]) -> str:
    states = [cell.state for cell in seeds if cell.state != DONE]
    return FAILED if FAILED in states else next(iter(states), DONE)


def _row(seeds: Sequence[CellResult], column: Column, values: Sequence[float]) -> Record:
    found, axes = estimate(values, range(len(values)), is_rate=False) if values else None, seeds[0].axes
    interval = {key: getattr(found, key, None) for key in ("mean", "low", "high")}
    place = {"model": axes["model"], "task": axes["task"], "evaluation": column[0]}
    about = {"state": _state(seeds), "best": False, "less": ""}
    return {"arm": axes["arm"], "metric": column[1], **interval, "seeds": len(seeds), **place, **about}
