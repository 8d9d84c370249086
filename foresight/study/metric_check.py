"""Refuse a study's metric that its evaluation will not measure, before anything is trained."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from foresight.errors import UserError, suggest
from foresight.evaluation.panel import duels, panel_matches, rivalries
from foresight.evaluation.results import summarise
from foresight.games import Game
from foresight.io import Record
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import StandIn
from foresight.runtime import notice_once
from foresight.runtime.code_digest import is_users
from foresight.stages.common.run import Run
from foresight.study.cells import Cell
from foresight.study.plan import Metric

_NOT_PLAYED = ("across seeds", "exact")  # matchups whose figures come from no game of the panel
_GAMES_PER_SEATING = 4


def check_metrics(cell: Cell) -> None:
    """Raises a UserError if a metric names a game, a matchup or a measure that the cell's evaluation lacks.

    Scripts play a few of the evaluation's games in place of the models, which shows the rows that it will have.
    """
    run = cell.stages()[1].run
    rows = _rehearse(run, cell.study.exploit)
    for name, wanted in cell.study.metrics.items():
        if wanted.game not in (None, *run.task.settings):
            advice = suggest(str(wanted.game), run.task.settings)
            raise UserError(f"The study's metric {name} asks for the game {wanted.game!r}. {advice}")
        if wanted.matchup not in _NOT_PLAYED and wanted.reach is None and not wanted.training:
            _check(name, wanted, [row for row in rows if wanted.game in (None, row["game"])], run)


def _check(name: str, wanted: Metric, rows: Sequence[Record], run: Run) -> None:
    here = [row for row in rows if row["matchup"] == wanted.matchup]
    if not here:
        advice = suggest(wanted.matchup, (row["matchup"] for row in rows))
        advice = "It needs `exploit: true`." if wanted.matchup == "any role" else advice
        raise UserError(f"The study's metric {name} asks for {wanted.matchup!r}, which is no matchup. {advice}")
    games, exploits = {row["game"] for row in here}, _is_exploit(here[0])
    # A measure that needs a success may have turned up in another matchup only.
    known = [row["metric"] for row in rows if row["game"] in games and _is_exploit(row) == exploits]
    if wanted.metric in known or (wanted.metric.startswith("outcome.") and not exploits):
        return
    message = f"The study's metric {name} asks for {wanted.metric!r}, which {wanted.matchup!r} does not measure"
    if exploits or not any(_has_own_measures(run.task.rules[game]) for game in games):
        raise UserError(f"{message}. {suggest(wanted.metric, known)}")
    notice_once(f"{message} when scripts play. {suggest(wanted.metric, known)}")


def _is_exploit(row: Record) -> bool:
    return row["metric"] == "exploitability"


def _has_own_measures(game: type[Game[Any]]) -> bool:
    """A user's game may have a measure that only a trained model brings about."""
    return any(is_users(kind) and "measures" in vars(kind) for kind in game.__mro__)


def _rehearse(run: Run, exploit: bool) -> list[Record]:
    task, settings, seed = run.task, run.config.eval, run.config.seed
    instances, players = run.data.instances(settings.split), defaultdict[str, Player](StandIn)
    panel = panel_matches(task, instances, settings, seed, rivalries(task))
    rows = summarise(task, play(task, list(_few(panel)), players))
    if not exploit:
        return rows
    exploited = summarise(task, play(task, duels(task, instances, 1, seed), players))
    exploited += [{"game": game, "matchup": "any role"} for game in task.settings]
    return rows + [row | {"metric": "exploitability"} for row in exploited]


def _few(matches: Sequence[Match]) -> Iterator[Match]:
    seen = Counter[object]()
    for match in matches:
        seating = match.instance.game, *match.players.items()
        seen[seating] += 1
        if seen[seating] <= _GAMES_PER_SEATING:
            yield match
