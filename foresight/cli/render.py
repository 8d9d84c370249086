"""Tables and transcripts for the terminal."""

from collections import defaultdict
from collections.abc import Sequence

from tabulate import SEPARATING_LINE, tabulate

from foresight.episode import Episode
from foresight.files import Record

_LAST_COLUMNS = ["reward", "invalid"]


def plan_table(plan: Sequence[Record]) -> str:
    columns = ["stage", "state", "folder"]
    settings = {key: value for stage in plan for key, value in stage["settings"].items()}
    stages = tabulate([[stage[column] for column in columns] for stage in plan], columns)
    return f"{stages}\n\n{tabulate([(k, str(v)) for k, v in settings.items()], ['setting', 'value'])}"


def results_table(results: Sequence[Record]) -> str:
    """A block for each matchup and a line for each checkpoint. The JSON also has outcomes and counts."""
    shown = [r for r in results if r["metric"] != "cut_off" and not r["metric"].startswith("outcome.")]
    metrics = [m for m in dict.fromkeys(r["metric"] for r in shown) if m not in _LAST_COLUMNS] + _LAST_COLUMNS
    blocks: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for result in shown:
        blocks[result["matchup"]][result["checkpoint"]][result["metric"]] = _cell(result)
    lines: list[Sequence[str]] = []
    for matchup, checkpoints in blocks.items():
        lines += [SEPARATING_LINE] if lines else []
        for i, (checkpoint, cells) in enumerate(checkpoints.items()):
            lines.append(["" if i else matchup, checkpoint, *(cells.get(metric, "-") for metric in metrics)])
    table = tabulate(lines, ["matchup", "player", *metrics], disable_numparse=True)
    games = max(result["count"] for result in results if result["metric"] == "reward")
    return f"{table}\n\nMeans of up to {games} held-out games a line, with 95% intervals clustered by instance."


def _cell(result: Record) -> str:
    interval = "" if result["low"] is None else f" [{result['low']:.2f}, {result['high']:.2f}]"
    return f"{result['mean']:.2f}{interval}"


def transcript(episode: Episode, player: str) -> str:
    lines = [f"The first evaluation game of {player}:"]
    lines += [f"  {key}: {value}" for key, value in episode.instance.data.items() if key != "pairs"]
    lines += [f"  {turn.role}: {_printable(turn.text)}" for turn in episode.turns]
    rewards = ", ".join(f"{seat.role} {episode.reward(seat.role):g}" for seat in episode.seats)
    return "\n".join([*lines, f"  outcome: {episode.outcome} ({rewards})"])


def _printable(text: str) -> str:
    """A model's line breaks and escape codes must not drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
