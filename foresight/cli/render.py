"""Tables and transcripts for the terminal."""

from collections import defaultdict
from collections.abc import Sequence

from tabulate import SEPARATING_LINE, tabulate

from foresight.episode import Episode
from foresight.evaluation.comparison import in_words
from foresight.evaluation.intervals import cell
from foresight.io import Record
from foresight.resolve.choices import DEFAULT
from foresight.runtime import printable

_LAST_COLUMNS = ["reward", "invalid"]
_OWN_TABLES = {
    "gain_over_sft": "The reward, or a named metric, less SFT's on the same games, with paired 95% intervals.",
    "exploitability": "What a best response earns against each player, less what that player earns in its place. "
    "An `exact` figure is OpenSpiel's, and any other is a trained best response's.",
}


def plan_table(plan: Sequence[Record]) -> str:
    """Lays out the stages of a dry run, and their settings with where each came from."""
    columns = ["stage", "state", "folder"]
    stages, lines = tabulate([[stage[column] for column in columns] for stage in plan], columns), []
    for stage in plan:
        unusual = {key: value for key, value in stage["runtime"].items() if stage["sources"][key] != DEFAULT}
        lines += [(k, str(value), stage["sources"].get(k, "")) for k, value in (stage["settings"] | unusual).items()]
    return f"{stages}\n\n{tabulate(dict.fromkeys(lines).keys(), ['setting', 'value', 'source'], disable_numparse=True)}"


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
    games = max(result["count"] for result in results if result["metric"] == "reward")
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
    lines = [[r["checkpoint"], *(cells[r["checkpoint"], other] for other in names), cell(r, 1)] for r in ratings]
    table = tabulate(lines, [game, *names, "rating"], disable_numparse=True)
    return f"{table}\n\nCross-play: the reward of each line's player with each column's, over the roles."


def transcript(episode: Episode, title: str) -> str:
    """Writes out a game, with the models' text made safe for a terminal."""
    lines = [title]
    lines += [f"  {key}: {value}" for key, value in episode.instance.data.items() if key != "pairs"]
    lines += [f"  {turn.role}: {printable(turn.text)}" for turn in episode.turns]
    rewards = ", ".join(f"{seat.role} {episode.reward(seat.role):g}" for seat in episode.seats)
    return "\n".join([*lines, f"  outcome: {episode.outcome} ({rewards})"])
