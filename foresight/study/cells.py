"""One arm on one seed: its stages and its figures. A metric that it will not measure is refused before training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from foresight.algorithms.registry import find_algorithm
from foresight.config.schema import Config
from foresight.errors import UserError, suggest
from foresight.evaluation.panel import duels, panel_matches, rivalries
from foresight.evaluation.results import summarise
from foresight.games import Game
from foresight.io import Record, read_json, read_records
from foresight.models.source import find_source
from foresight.planning.evaluation import Evaluation
from foresight.planning.planner import Planner
from foresight.records.manifest import METRICS, RESULTS, VALIDATION
from foresight.resolve.choices import LEAGUE, Choices
from foresight.resolve.storing import OF_RL, in_experiment
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import StandIn
from foresight.runtime import notice_once
from foresight.runtime.code_digest import is_users
from foresight.stages.common.run import PlannedCheckpoint, Run, check_name
from foresight.stages.evaluation import CrossPlayStage, EvalStage
from foresight.stages.exploit import ANY_ROLE, EARNED, ExploitStage
from foresight.stages.offline import OfflineStage
from foresight.stages.online import OnlineStage
from foresight.stages.sft import SftStage, usual_sft
from foresight.study.plan import ACROSS_SEEDS, SFT, Metric, Study
from foresight.workflow.stage import Stage

_WINDOW = 10  # steps
_NOT_PLAYED = ("across seeds", "exact")  # matchups whose figures come from no game of the panel
_GAMES_PER_SEATING = 4


@dataclass(frozen=True)
class Cell:
    """One arm on one seed."""

    study: Study
    choices: Choices  # with the study's settings
    folder: Path  # of the study
    arm: str
    seed: int
    sft_seed: int
    next_seed: int | None = None  # the last seed's is the first

    def start(self) -> SftStage:
        """Plans the SFT that the cell starts from. The study's file is its record, so nothing else is inherited."""
        source, choices = find_source(self.study.model), _seeded(self.choices, self.sft_seed)
        return usual_sft(Run.open(source, _as_begun(Planner(source, choices, self.out).choices), self.out))

    @property
    def out(self) -> Path:
        """Returns the folder that holds those, and this cell's stages."""
        return self.folder / f"seed-{self.sft_seed}"

    @property
    def name(self) -> str:
        """Returns the name of the cell's checkpoint."""
        return check_name(f"{self.arm}-{self.seed}")

    def stages(self) -> tuple[SftStage | OfflineStage | OnlineStage, Evaluation]:
        """Plans the arm's checkpoint, and its evaluation, in which no arm has settings of its own."""
        sft, arm, algorithm = self.start(), self.study.arms[self.arm], self.study.algorithm(self.arm)
        made: SftStage | OfflineStage | OnlineStage = sft
        choices = _seeded(sft.run.choices, self.seed)
        common = replace(sft.run.with_choices(choices), arm=self.arm)
        if algorithm != SFT:
            own = _as_begun(in_experiment(choices, common.folder / self.name, OF_RL))
            own = own.with_defaults(LEAGUE if arm.league else {}, "league").with_defaults(arm.settings, self.arm)
            run, start = common.with_choices(own, find_algorithm(algorithm)), PlannedCheckpoint.of(sft)
            self._check_budget(run.config, choices)
            offline = partial(OfflineStage, iterations=run.config.iterations)
            made = (offline if arm.offline else OnlineStage)(run, self.name, start=start)
        measured = common, PlannedCheckpoint(made.folder, made, arm.lookahead), self.name, PlannedCheckpoint.of(sft)
        return made, Evaluation(common, [EvalStage(*measured)], [ExploitStage(*measured)] if self.study.exploit else [])

    def _check_budget(self, config: Config, common: Choices) -> None:
        if self.study.arms[self.arm].offline:
            return
        if not config.online.tokens and not self.study.counts_games:
            raise UserError("A study gives its arms equal budgets: set online.tokens or online.steps in `settings`.")
        if self.study.has_offline_arm:
            offline = common.resolve(self.study.algorithm(self.arm))[0]
            games = offline.iterations * offline.play.games
            if config.online.tokens or config.online.steps * config.online.games != games:
                raise UserError(
                    f"A study gives its arms equal budgets. Its offline arms play {games} games (iterations times "
                    "play.games), so make online.steps times online.games the same, and leave out online.tokens."
                )

    def across_seeds(self) -> list[CrossPlayStage]:
        """Plans the games of this checkpoint with the same arm's on the next seed, if the study asks for them."""
        if not self.study.crosses_seeds:
            return []
        if self.next_seed in (None, self.seed):
            raise UserError(f"The matchup `{ACROSS_SEEDS}` needs two or more seeds.")
        (made, evaluation), other = self.stages(), replace(self, seed=self.next_seed or 0)
        stages, lookahead = {self.name: made, other.name: other.stages()[0]}, self.study.arms[self.arm].lookahead
        pair = {name: PlannedCheckpoint(stage.folder, stage, lookahead) for name, stage in stages.items()}
        return [CrossPlayStage(evaluation.run, pair)]

    def figures(self) -> dict[str, float]:
        """Returns the study's metrics, once the cell is done."""
        made, evaluation = self.stages()
        results = evaluation.results()
        for pair in self.across_seeds():
            rows = read_json(pair.folder / RESULTS)
            results += [row | {"matchup": ACROSS_SEEDS} for row in rows if row["checkpoint"] == self.name]
        return {name: _figure(made, results, name, metric) for name, metric in self.study.metrics.items()}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Returns its rewards in training and in validation, by generated tokens or, beside offline arms, by games."""
        if self.study.algorithm(self.arm) == SFT:
            return {}
        stage = self.stages()[0]
        steps = [step for _, step in read_records(stage.folder / METRICS)]
        if isinstance(stage, OfflineStage):
            games = stage.updates[0].config.play.games  # an iteration's games show what those before it have taught
            rewards = [[s["reward"] for s in steps if s["iteration"] == n + 1] for n in range(steps[-1]["iteration"])]
            return {"training reward": [(n * games, fmean(found)) for n, found in enumerate(rewards)]}

        def spent(point: Record) -> float:
            in_games = self.study.has_offline_arm
            return point["step"] * stage.settings["online.games"] if in_games else point["generated_tokens"]

        logs = {"training reward": steps, "validation reward": read_json(stage.folder / VALIDATION)["validations"]}
        return {title: [(spent(p), p["reward"]) for p in points] for title, points in logs.items() if points}


def _as_begun(choices: Choices) -> Choices:
    """Keeps the stored defaults, preset and recipe, so that a line which leaves the study's file stops counting."""
    return replace(choices, stored=choices.stored.model_copy(update={"given": {}}))


def _seeded(choices: Choices, seed: int) -> Choices:
    return choices.with_overrides({"seed": seed})


def _look_up(results: list[Record], name: str, wanted: Metric) -> float:
    found = {f"{r['matchup']}: {r['metric']}": r["mean"] for r in results if wanted.game in (None, r["game"])}
    key = f"{wanted.matchup}: {wanted.metric}"
    if key not in found:
        raise UserError(f"The study's metric {name} asks for {key!r}, which was not measured. {suggest(key, found)}")
    return found[key]


def _figure(stage: Stage, results: list[Record], name: str, metric: Metric) -> float:
    if metric.reach is None and not metric.training:
        return _look_up(results, name, metric)
    if not isinstance(stage, OnlineStage):
        raise UserError("A metric with `reach` or `training` needs arms that train online.")
    rewards = _training_rewards(stage) if metric.training else _validation_rewards(stage)
    if metric.reach is None:
        return rewards[max(rewards)]
    # A run that never gets there counts all its games.
    step = next((step for step, reward in rewards.items() if reward >= metric.reach), max(rewards))
    return step * stage.settings["online.games"]


def _training_rewards(stage: Stage) -> dict[int, float]:
    """Returns, by step, the mean reward of the ten steps up to it."""
    rewards = [step["reward"] for _, step in read_records(stage.folder / METRICS)]
    window = min(_WINDOW, len(rewards))
    return {step: fmean(rewards[step - window : step]) for step in range(window, len(rewards) + 1)}


def _validation_rewards(stage: Stage) -> dict[int, float]:
    validations = read_json(stage.folder / VALIDATION)["validations"]
    if not validations:
        raise UserError("A metric with `reach` needs an online.validate_every above 0, or `training: true`.")
    return {found["step"]: found["reward"] for found in validations}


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
        advice = "It needs `exploit: true`." if wanted.matchup == ANY_ROLE else advice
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
    return row["metric"] in ("exploitability", EARNED)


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
