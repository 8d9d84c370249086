"""Refuses at the start what would otherwise fail after hours, such as a metric that no evaluation will have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from foresight.errors import UserError, suggest
from foresight.evaluation.harness import find_tasks
from foresight.evaluation.panel import duels, panel_matches, rivalries
from foresight.evaluation.results import summarise
from foresight.games import Game
from foresight.io import Record
from foresight.planning.resources import check_extras
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import StandIn
from foresight.runtime import notice_once
from foresight.runtime.code_digest import is_users
from foresight.stages.evaluation import EvalStage
from foresight.stages.exploit import ANY_ROLE, EARNED
from foresight.stages.harness import HarnessStage
from foresight.stages.online import OnlineStage
from foresight.study.cells import CellPlan
from foresight.study.plan import ACROSS_SEEDS, Metric

_NOT_PLAYED = (ACROSS_SEEDS, "exact")  # matchups whose figures come from no game of the panel
_GAMES_PER_SEATING = 4


def check_cells(plans: Sequence[CellPlan]) -> None:
    """Raises a UserError if one of these cells could not run, or would lack a figure."""
    study, runtime = plans[0].cell.study, plans[0].run.config.runtime
    if runtime.deepspeed or (runtime.processes or 1) > 1:
        raise UserError(
            "Each of a study's runs has one process. For more at once, use --jobs, --slurm or --distribute."
        )
    check_extras(runtime)
    for metric in (metric for metric in study.metrics.values() if metric.is_of_training):
        if not all(isinstance(plan.made, OnlineStage) for plan in plans):
            raise UserError("A metric with `reach` or `training` needs arms that train online.")
        if not metric.training and not all(plan.made.config.online.validate_every for plan in plans if plan.made):
            raise UserError("A metric with `reach` needs an online.validate_every above 0, or `training: true`.")
    for stage in {name: stages[0] for plan in plans for name, stages in plan.evaluations.items()}.values():
        if isinstance(stage, HarnessStage):
            find_tasks(stage.tasks, stage.config.harness)
        elif isinstance(stage, EvalStage):
            rows = _rehearse(stage, study.exploit)
            for name, wanted in study.metrics_on(stage.task.settings).items():
                if wanted.matchup not in _NOT_PLAYED:
                    _check(name, wanted, [row for row in rows if wanted.game in (None, row["game"])], stage)


def _check(name: str, wanted: Metric, rows: Sequence[Record], stage: EvalStage) -> None:
    here = [row for row in rows if row["matchup"] == wanted.matchup]
    if not here:
        advice = suggest(wanted.matchup, (row["matchup"] for row in rows))
        advice = "It needs `exploit: true`." if wanted.matchup == ANY_ROLE else advice
        fault = f"asks for {wanted.matchup!r}, which is no matchup of {stage.task.name}"
        raise UserError(f"The study's metric {name} {fault}. {advice}")
    games, exploits = {row["game"] for row in here}, _is_exploit(here[0])
    # A measure that needs a success may have turned up in another matchup only.
    known = [row["metric"] for row in rows if row["game"] in games and _is_exploit(row) == exploits]
    known += ["judge"] if stage.judge and not exploits else []
    if wanted.metric in known or (wanted.metric.startswith("outcome.") and not exploits):
        return
    message = f"The study's metric {name} asks for {wanted.metric!r}, which {wanted.matchup!r} does not measure"
    if exploits or not any(_has_own_measures(stage.task.rules[game]) for game in games):
        raise UserError(f"{message}. {suggest(wanted.metric, known)}")
    notice_once(f"{message} when scripts play. {suggest(wanted.metric, known)}")


def _is_exploit(row: Record) -> bool:
    return row["metric"] in ("exploitability", EARNED)


def _has_own_measures(game: type[Game[Any]]) -> bool:
    """A user's game may have a measure that only a trained model brings about."""
    return any(is_users(kind) and "measures" in vars(kind) for kind in game.__mro__)


def _rehearse(stage: EvalStage, exploit: bool) -> list[Record]:
    """Scripts play a few of the evaluation's games in place of the models, which shows the rows that it will have."""
    task, settings, seed = stage.task, stage.config.eval, stage.config.seed
    instances, players = stage.run.data.instances(settings.split), defaultdict[str, Player](StandIn)
    panel = panel_matches(task, instances, settings, seed, rivalries(task), stage.rival)
    rows = summarise(task, play(task, list(_few(panel)), players))
    if not exploit:
        return rows
    exploited = summarise(task, play(task, duels(task, instances, 1, seed), players))
    earned = [{"game": game, "matchup": ANY_ROLE, "metric": EARNED} for game in task.settings]
    exploited += earned
    return rows + earned + [row | {"metric": "exploitability"} for row in exploited]


def _few(matches: Sequence[Match]) -> Iterator[Match]:
    seen = Counter[object]()
    for match in matches:
        seating = match.instance.game, *match.players.items()
        seen[seating] += 1
        if seen[seating] <= _GAMES_PER_SEATING:
            yield match
