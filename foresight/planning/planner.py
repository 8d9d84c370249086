"""Which stages each command asks for, and which settings it stores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from foresight.algorithms.fopo import Fopo
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import AlgorithmSpec, find_algorithm
from foresight.config.schema import EVALUATION_SECTIONS, NUMERICS, RL_SECTIONS
from foresight.errors import UserError
from foresight.evaluation.panel import SFT
from foresight.models.source import Source
from foresight.planning.evaluation import Evaluation, plan_evaluation
from foresight.planning.execution import Goal, Plan
from foresight.records.manifest import SETTINGS, StoredSettings, write_settings
from foresight.resolve import storing
from foresight.resolve.choices import STORED, Choices
from foresight.resolve.schema import as_typed
from foresight.rollout.lineup import LEAGUE, Lineup
from foresight.rollout.players.lookahead import LOOKAHEAD, SUFFIX
from foresight.runtime import notice_once
from foresight.stages.common.checkpoints import ONLINE, as_trained, checkpoint_folder, finished_checkpoints, label_of
from foresight.stages.common.model_stage import ModelStage
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run, check_name, stage_folder
from foresight.stages.episodes import EpisodesStage, TrainsetStage, plays_games
from foresight.stages.offline import OfflineStage
from foresight.stages.online import OnlineStage
from foresight.stages.sft import SftStage, usual_sft
from foresight.workflow.placement import usual_or_variant
from foresight.workflow.stage import Stage, in_order

S = TypeVar("S", bound=ModelStage | OfflineStage)


class Planner:
    """Each method returns what a command asks for, which knows the stages before it. Nothing is run or written."""

    def __init__(self, source: Source, choices: Choices, out: Path) -> None:
        self.source, self.out = source, out
        self.folder = out / source.name / choices.resolve()[1].folder
        self.choices = storing.in_run(choices, self.folder)
        self._experiments: dict[Path, StoredSettings] = {}  # what each planned one will store
        self._lasting: storing.Keys = storing.all_but()  # which of the command's settings the run will store

    @cached_property
    def run(self) -> Run:
        """The run with its own settings, as evaluation, play and uploads see it."""
        return Run.open(self.source, storing.without_seats(self.choices), self.out)

    def sft(self, name: str | None = None, start: Path | None = None) -> SftStage:
        """Plans SFT, from the base model or from `start`."""
        run = self._open("sft", name)
        return self._goal(SftStage(run, name, run.given(start) if start else None) if name or start else usual_sft(run))

    def episodes(self, name: str | None = None, start: Path | None = None) -> EpisodesStage:
        """Plans self-play by the SFT policy, or by `start`."""
        run = self._open("episodes", name)
        return self._goal(EpisodesStage(run, _policy(run, start), stage_folder(self.folder, "episodes", name)))

    def trainset(self, name: str | None = None, start: Path | None = None) -> TrainsetStage:
        """Plans the labelling of those games."""
        run, folder, games = self._open("trainset", name), stage_folder(self.folder, "trainset", name), None
        policy, home = _policy(run, start), folder if name and start else run.folder
        if plays_games(run, 1):
            games = usual_or_variant(lambda place: EpisodesStage(run, policy, place), home / "episodes", run.may_branch)
        return self._goal(TrainsetStage(run, policy, folder, games))

    def train(
        self,
        algorithm: AlgorithmSpec | None = None,
        online: bool = False,
        name: str | None = None,
        iterations: int | None = None,
        start: Path | None = None,
    ) -> OfflineStage | OnlineStage:
        """Plans RL, from the SFT policy or from `start`. A named experiment keeps its algorithm unless one is given."""
        if name and algorithm is None:
            stored = storing.in_experiment(self.choices, stage_folder(self.folder, "train", name)).stored
            algorithm, online = stored.algorithm, online or stored.online
        method = find_algorithm(algorithm or Fopo)
        folder = stage_folder(self.folder, "train", name or method.name + ONLINE * online)
        choices = self._choices_of(folder, named=bool(name))
        choices = choices.for_this_call({"iterations": iterations}, "--iterations") if iterations else choices
        run = Run.open(self.source, choices, self.out, bool(name), method)
        self._experiments[folder] = storing.of_experiment(choices, algorithm or method, online)
        given = run.given(start) if start else None
        stage = OnlineStage(run, folder.name, given) if online else OfflineStage(run, folder.name, iterations, given)
        league = online * (run.config.league.snapshot_share + run.config.league.exploiter_share)
        notice_once(Lineup(run.task, run.config.play, opponents={LEAGUE: league}).in_words())
        return self._goal(stage)

    def evaluation(
        self, wanted: Sequence[str] | None, name: str | None = None, exploit: bool = False, players: Sequence[str] = ()
    ) -> Evaluation:
        """Plans the evaluation of these checkpoints, by default all that are finished. `players` join cross-play."""
        wanted = wanted or finished_checkpoints(self.run) or ["base" if self.run.base.adapter else SFT]
        if name and len(wanted) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        found = {check_name(name) if name else label: (run, one) for label, run, one in map(self._find, wanted)}
        return plan_evaluation(self.for_evaluation(name), found, exploit, players=players)

    def for_evaluation(self, name: str | None) -> Run:
        """Returns the run, which will store no more of this command than how to evaluate."""
        self._lasting = storing.among(*([] if name else EVALUATION_SECTIONS))
        return self.run

    def demo(self) -> Evaluation:
        """Plans every stage with PPO and FoPO, and the evaluation of each checkpoint."""
        trained = {stage.folder.name: stage for stage in (self.sft(), self.train(Ppo), self.train(Fopo))}
        run = Run.open(self.source, self.choices, self.out)
        found = {name: (as_trained(run, stage.folder), PlannedCheckpoint.of(stage)) for name, stage in trained.items()}
        return plan_evaluation(run, {"base": (run, BASE), **found}, cross_play=False)

    def plan(self, goal: Goal) -> Plan[Goal]:
        """Wraps what one of the methods above returned, and says which stored settings it starts from."""
        assert isinstance(goal, ModelStage | OfflineStage | Evaluation)
        run, held = goal.run, goal.run.choices.stored
        if held.base or held.given:
            values = run.config.flat()
            given = [f"{key}={as_typed(values[key])}" for key in held.given if run.sources.get(key) == STORED]
            preset = f"preset {held.preset}" if held.preset else "those of its earlier stages, over any preset"
            notice_once(f"{self.folder} keeps its settings: {', '.join([*[preset] * bool(held.base), *given])}.")
        goals = goal.stages if isinstance(goal, Evaluation) else [goal]
        return Plan(goal, goals, run.config, run, self.store_settings)

    def store_settings(self, to_do: Sequence[Stage]) -> None:
        """Writes the settings of the run and of the planned experiments, as work on these stages begins."""
        lasting, stored = self._lasting, self.choices.stored
        resolved = replace(self.choices, defaults=(), this_call=()).layered()
        if any(stage.folder in (self.folder / "base", self.folder / SFT) for stage in to_do):
            # Whatever the command, what makes the run's own SFT is the run's.
            lasting = storing.either(lasting, storing.all_but(*RL_SECTIONS, "seats"))
        if lasting("sft") or (not stored.base and any(stage.model and not stage.measured for stage in to_do)):
            stored = storing.with_base(resolved, stored)
        stored = storing.of_run(resolved, stored, lasting)
        if stored != StoredSettings():
            write_settings(self.folder, stored)
        for folder in self._experiments.keys() & {stage.folder for stage in to_do}:
            write_settings(folder, self._experiments[folder])

    def _choices_of(self, folder: Path, named: bool) -> Choices:
        """A named experiment has all its own settings. Any other follows the run's data and SFT."""
        if named:
            self._lasting = storing.among()
            return storing.in_experiment(self.choices, folder)
        has_begun = any(path.name != SETTINGS for path in folder.glob("*"))
        return storing.in_experiment(self.choices, folder, storing.OF_RL) if has_begun else self.choices

    def _open(self, stage: str, name: str | None) -> Run:
        if not name:
            return Run.open(self.source, self.choices, self.out)
        folder = stage_folder(self.folder, stage, name)
        choices = self._choices_of(folder, named=True)
        self._experiments[folder] = storing.of_experiment(choices)
        return Run.open(self.source, choices, self.out, may_branch=True)

    def _goal(self, goal: S) -> S:
        """What is asked for must be in the precision that is asked for. A variant of SFT keeps its goal's settings."""
        goal.pinned_runtime = goal.config.pick(*NUMERICS)
        for stage in in_order(goal.needs) if goal.folder in self._experiments else ():
            if isinstance(stage, SftStage) and stage.folder.name != SFT:
                self._experiments[stage.folder] = self._experiments[goal.folder]
        return goal

    def _find(self, wanted: str) -> tuple[str, Run, PlannedCheckpoint]:
        """Returns the name that a checkpoint's results go by, the run that it is played in, and the checkpoint."""
        if wanted.startswith(LOOKAHEAD):
            label, run, checkpoint = self._find(wanted.removeprefix(LOOKAHEAD))
            return label + SUFFIX, run, replace(checkpoint, lookahead=True)
        if folder := checkpoint_folder(self.run, wanted):
            run = as_trained(self.run, folder)
            return label_of(folder, self.folder), run, run.given(folder)
        if wanted == "base":
            return wanted, self.run, BASE
        stage = self.sft() if wanted == SFT else self.train(wanted.removesuffix(ONLINE), wanted.endswith(ONLINE))
        return wanted, self.run, PlannedCheckpoint.of(stage)


def _policy(run: Run, start: Path | None) -> PlannedCheckpoint:
    return run.given(start) if start else PlannedCheckpoint.of(usual_sft(run))
