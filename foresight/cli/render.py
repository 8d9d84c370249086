"""Tables and transcripts for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from tabulate import SEPARATING_LINE, tabulate

from foresight.episode import Episode
from foresight.evaluation.comparison import in_words
from foresight.evaluation.intervals import cell
from foresight.io import Record
from foresight.resolve.choices import DEFAULT
from foresight.runtime import printable

if TYPE_CHECKING:
    from foresight.planning.forecast import Cost

_LAST_COLUMNS = ["reward", "invalid"]
_OWN_TABLES = {
    "gain_over_sft": "The reward, or a named metric, less SFT's on the same games, with paired 95% intervals.",
    "exploitability": "What a best response earns against each player, less what that player earns in its place. "
    "An `exact` figure is OpenSpiel's, and any other is a trained best response's.",
    "best_response": "What that best response earns.",
}
_NOTES = """\
Intervals are 95%, over runs. A score says how near the whole table is to the benchmark's prescribed play; it is not
a payoff. `payoff` is a seat's mean total. `invalid` is the share of unusable replies, and `random moves` the share of
moves that were drawn for the model instead. mean_of_7 leaves out Goods, as the FoPO paper does.
Our prompts differ from the benchmark's, so the scores are only roughly comparable with the published ones."""


def plan_table(plan: Sequence[Record]) -> str:
    """Lays out the stages of a dry run, and their settings with where each came from."""
    columns = ["stage", "state", "folder"]
    stages, lines = tabulate([[stage[column] for column in columns] for stage in plan], columns), []
    for stage in plan:
        unusual = {key: value for key, value in stage["runtime"].items() if stage["sources"][key] != DEFAULT}
        lines += [(k, str(value), stage["sources"].get(k, "")) for k, value in (stage["settings"] | unusual).items()]
    return f"{stages}\n\n{tabulate(dict.fromkeys(lines).keys(), ['setting', 'value', 'source'], disable_numparse=True)}"


def study_plan(cells: Sequence[Record]) -> str:
    """Lays out a study's dry run, with a line for each model, task and arm."""
    lines: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for one in cells:
        lines[one["model"], one["task"], one["arm"]].append(one)
    rows = [[*place, _tally(seeds), _spent(sum(one["hours"] for one in seeds))] for place, seeds in lines.items()]
    return tabulate(rows, ["model", "task", "arm", "seeds", "hours"], disable_numparse=True)


def grid(cells: Sequence[Record]) -> str:
    """Lays out the states of a study's cells, with arms down the side and tasks across."""
    tasks = list(dict.fromkeys(one["task"] for one in cells))
    lines: dict[tuple[str, str], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for one in cells:
        lines[one["model"], one["arm"]][one["task"]].append(one)
    rows = [[*map(printable, place), *(_tally(own[task]) for task in tasks)] for place, own in lines.items()]
    return tabulate(rows, ["model", "arm", *map(printable, tasks)], disable_numparse=True)


def _tally(seeds: Sequence[Record]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(one["state"] for one in seeds).items())


def _spent(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.2g}" if amount >= 0.001 else "0"


def forecast(by_kind: Mapping[str, Sequence["Cost | None"]], basis: str, at_once: int = 1) -> str:
    """Lays out what the stages of each kind are expected to take, with the sum."""
    from foresight.planning.forecast import total

    sums = {kind: total(filter(None, costs)).as_record() for kind, costs in by_kind.items() if None not in costs}
    sums["total"] = total(cost for costs in by_kind.values() for cost in costs if cost).as_record()
    rows = [[kind, len(by_kind.get(kind, ())) or "", *map(_spent, cost.values())] for kind, cost in sums.items()]
    lines = [f"These are rough hours of one device, from {basis}, if replies are as long as the scripts'."]
    lines += [f"{at_once} at once take about {_spent(sums['total']['hours'] / at_once)} hours."] * (at_once > 1)
    lines += [f"There is no estimate for {kind}." for kind in by_kind if kind not in sums]
    table = tabulate(rows, ["to do", "count", "tokens", "hours", "disk, GB"], disable_numparse=True)
    return f"{table}\n\n{' '.join(lines)}"


def records_table(records: Sequence[Record]) -> str:
    """Lays out records, with a column for each key."""
    return tabulate(records, "keys", disable_numparse=True)


def evaluation(results: Sequence[Record]) -> str:
    """Lays out all that `eval` found."""
    panel = [r for r in results if r["matchup"] != "cross-play" and r["metric"] not in _OWN_TABLES]
    tables = [_panel_table(panel)]
    for metric, caption in _OWN_TABLES.items():
        if rows := [r for r in results if r["metric"] == metric]:
            tables.append(f"{_by_matchup(rows, [metric])}\n\n{caption}")
    for game in dict.fromkeys(r["game"] for r in results):
        if cross := [r for r in results if r["matchup"] == "cross-play" and r["game"] == game]:
            tables.append(_cross_table(game, cross))
    return "\n\n".join(tables)


def demo(results: Sequence[Record], episode: Episode, player: str) -> str:
    """Lays out the quickstart's table, each checkpoint's paired gain over SFT, what they show, and a game."""
    gains = [r for r in results if r["metric"] == "gain_over_sft"]
    return "\n\n".join([
        _panel_table([r for r in results if r["metric"] not in _OWN_TABLES]),
        _by_matchup(gains, ["gain_over_sft"]),
        _OWN_TABLES["gain_over_sft"],
        in_words(gains),
        transcript(episode, f"The first evaluation game of {player}:"),
    ])  # fmt: skip


def _panel_table(results: Sequence[Record]) -> str:
    """The JSON also has outcomes and counts."""
    shown = [r for r in results if r["metric"] != "cut_off" and not r["metric"].startswith("outcome.")]
    metrics = [m for m in dict.fromkeys(r["metric"] for r in shown) if m not in _LAST_COLUMNS] + _LAST_COLUMNS
    games = max((result["count"] for result in results if result["metric"] == "reward"), default=0)
    caption = f"Means of up to {games} held-out games a line, with 95% intervals clustered by instance."
    return f"{_by_matchup(shown, metrics)}\n\n{caption}"


def _by_matchup(results: Sequence[Record], metrics: Sequence[str]) -> str:
    """A block for each matchup and a line for each checkpoint."""
    mixed = len({result["game"] for result in results}) > 1
    blocks: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        matchup = f"{result['game']}: {result['matchup']}" if mixed else result["matchup"]
        blocks[matchup][result["checkpoint"]][result["metric"]] = cell(result)
    lines: list[Sequence[str]] = []
    for matchup, checkpoints in blocks.items():
        lines += [SEPARATING_LINE] if lines else []
        for i, (checkpoint, cells) in enumerate(checkpoints.items()):
            lines.append(["" if i else matchup, checkpoint, *(cells.get(metric, "-") for metric in metrics)])
    return tabulate(lines, ["matchup", "player", *metrics], disable_numparse=True)


def _cross_table(game: str, results: Sequence[Record]) -> str:
    ratings = sorted((r for r in results if r["metric"] == "rating"), key=lambda r: -r["mean"])
    names = [rating["checkpoint"] for rating in ratings]
    cells = {(r["checkpoint"], r["other"]): cell(r) for r in results if r["metric"] == "reward"}
    lines = [[r["checkpoint"], *(cells.get((r["checkpoint"], n), "") for n in names), cell(r, 1)] for r in ratings]
    table = tabulate(lines, [game, *names, "rating"], disable_numparse=True)
    return f"{table}\n\nCross-play: the reward of each line's player with each column's, over the roles."


def transcript(episode: Episode, title: str) -> str:
    """Writes out a game, with the models' text made safe for a terminal."""
    lines = [title]
    lines += [f"  {key}: {value}" for key, value in episode.instance.data.items() if key != "pairs"]
    for turn in episode.turns:
        lines.append(f"  {turn.role}: {printable(turn.text)}")
        lines += [f"    weighed {reply.value:.2f}: {printable(reply.text)}" for reply in turn.weighed]
    rewards = ", ".join(f"{seat.role} {episode.reward(seat.role):g}" for seat in episode.seats)
    return "\n".join([*lines, f"  outcome: {episode.outcome} ({rewards})"])


def bench_tables(results: Sequence[Record]) -> str:
    found: dict[tuple[str, str], dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        found[result["source"], result["checkpoint"]][_line_name(result)][result["metric"]] = result
    tables = [_details(name, lines, found) for (source, name), lines in found.items() if source == "measured"]
    if any(source == "published" for source, _ in found):
        tables.append(_ranking(found))
    return "\n\n".join([*tables, _NOTES])


def _line_name(result: Record) -> str:
    if result["game"] == "GAMABench":
        return result["matchup"]
    return result["game"] if result["matchup"] == "table" else f"{result['game']} {result['matchup']}"


Lines = dict[str, dict[str, Record]]


def _details(name: str, lines: Lines, found: dict[tuple[str, str], Lines]) -> str:
    def mean(metrics: dict[str, Record], metric: str, form: str = ".1f") -> str:
        return format(metrics[metric]["mean"], form) if metric in metrics else ""

    rows = []
    for line, metrics in lines.items():
        random, ideal = (found["scripted", script][line] for script in ("random", "ideal"))
        shares = [mean(metrics, "invalid", ".0%"), mean(metrics, "random_moves", ".0%")]
        yardsticks = [mean(script, metric) for script in (random, ideal) for metric in ("score", "payoff")]
        rows.append([line, cell(metrics["score"], 1), *shares, mean(metrics, "payoff"), *yardsticks])
    headers = [name, "score", "invalid", "random moves", "payoff", "random: score", "payoff", "ideal: score", "payoff"]
    return tabulate(rows, headers, disable_numparse=True)


def _ranking(found: dict[tuple[str, str], Lines]) -> str:
    columns = list(next(iter(found.values())))
    rows = [[name, source, *(lines[c]["score"]["mean"] for c in columns)] for (source, name), lines in found.items()]
    rank = columns.index("mean_of_8") if "mean_of_8" in columns else 0
    rows.sort(key=itemgetter(2 + rank), reverse=True)
    return tabulate(rows, ["player", "source", *columns], floatfmt=".1f")
