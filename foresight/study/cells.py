"""A cell is one arm on one model, task and seed. This plans its stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from foresight.algorithms.registry import find_algorithm
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.evaluation.harness import LM_EVAL, task_names
from foresight.evaluation.panel import SFT, UNTRAINED
from foresight.games.gamabench import GAMABENCH
from foresight.io import Record
from foresight.models.source import Source
from foresight.planning.planner import Planner
from foresight.records.manifest import SETTINGS, StoredSettings, write_settings
from foresight.resolve.choices import LEAGUE, Choices
from foresight.resolve.storing import OF_RL, in_experiment, of_experiment, with_base
from foresight.runtime import check_installed
from foresight.stages.bench import Bench, BenchStage
from foresight.stages.common.checkpoints import Playable
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run, check_name
from foresight.stages.cross_play import CrossPlayStage
from foresight.stages.evaluation import EvalStage
from foresight.stages.exploit import ExploitStage
from foresight.stages.harness import HarnessStage, harness_folder
from foresight.stages.offline import OfflineStage
from foresight.stages.online import OnlineStage
from foresight.stages.sft import SftStage, usual_sft
from foresight.study.plan import ACROSS_SEEDS, Study
from foresight.workflow.stage import Stage, in_order

Made = SftStage | OfflineStage | OnlineStage
Opened = dict[tuple[object, ...], Run]  # the runs that planning has opened, which many cells share
_ONLY_INSTANCES = {"data.dialogues": 0, "data.files": []}


@dataclass(frozen=True)
class Cell:
    """One arm on one model, task and seed. It is plain data, so that another process can plan it again."""

    study: Study
    choices: Choices  # with the task and the study's settings
    folder: Path  # of the study
    source: Source
    arm: str
    seed: int
    sft_seed: int
    next_seed: int | None = None  # the last seed's is the first

    @property
    def out(self) -> Path:
        """The `--out` of the cell's runs."""
        return self.folder / f"seed-{self.sft_seed}"

    @property
    def name(self) -> str:
        """The name of the cell's checkpoint."""
        return check_name(f"{self.arm}-{self.seed}")

    def plan(self, opened: Opened) -> "CellPlan":
        """Plans the arm's checkpoint, and its evaluations, in which no arm has settings of its own."""
        sft, made = self._training(opened)
        run, checkpoint = self._as_evaluated(self.choices, opened), self._checkpoint(made)
        evaluations = dict(self._listed(spec, run, checkpoint, opened) for spec in self.study.evaluations)
        listed = {game for _, stages in evaluations.values() for game in _games_of(stages[0])}
        if not listed >= run.task.settings.keys():
            evaluations = {run.task.name: (run, self._on_its_task(run, checkpoint, sft, opened))} | evaluations
        runs = [own for own, _ in evaluations.values()]
        return CellPlan(self, run, sft, made, {name: stages for name, (_, stages) in evaluations.items()}, runs)

    def _open(self, choices: Choices, opened: Opened) -> Run:
        """The study's file is its record, so of what a run has stored only the defaults, preset and recipe count."""
        key = self.source, choices.task, bool(choices.this_call), self.sft_seed
        if key not in opened:
            stored = Planner(self.source, _seeded(choices, self.sft_seed), self.out).choices
            opened[key] = Run.open(self.source, _as_begun(stored), self.out)
        return opened[key]

    def _as_evaluated(self, choices: Choices, opened: Opened) -> Run:
        """Returns the same run on the cell's own seed."""
        run = self._open(choices, opened)
        if (key := (id(run), self.seed)) not in opened:
            opened[key] = run.with_choices(_seeded(run.choices, self.seed))
        return replace(opened[key], arm=self.arm)

    def _training(self, opened: Opened) -> tuple[SftStage, Made | None]:
        sft, arm = usual_sft(self._open(self.choices, opened)), self.study.arms[self.arm]
        if not self.study.reinforces(self.arm):
            return sft, sft if self.study.algorithm(self.arm) == SFT else None
        common = self._as_evaluated(self.choices, opened)
        own = _as_begun(in_experiment(common.choices, common.folder / self.name, OF_RL))
        own = own.with_defaults(LEAGUE if arm.league else {}, "league").with_defaults(arm.settings, self.arm)
        run = common.with_choices(own, find_algorithm(self.study.algorithm(self.arm)))
        self._check_budget(run.config, common.choices)
        stage = partial(OfflineStage, iterations=run.config.iterations)
        return sft, (stage if arm.offline else OnlineStage)(run, self.name, start=PlannedCheckpoint.of(sft))

    def _checkpoint(self, made: Made | None) -> PlannedCheckpoint:
        return replace(PlannedCheckpoint.of(made) if made else BASE, lookahead=self.study.arms[self.arm].lookahead)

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

    def _on_its_task(self, run: Run, checkpoint: PlannedCheckpoint, sft: SftStage, opened: Opened) -> list[Stage]:
        start = PlannedCheckpoint.of(sft)
        stages: list[Stage] = [EvalStage(run, checkpoint, self.name, (SFT, start))]
        stages += [ExploitStage(run, checkpoint, self.name, start)] if self.study.exploit else []
        if self.study.crosses_seeds:
            if self.next_seed in (None, self.seed):
                raise UserError(f"The matchup `{ACROSS_SEEDS}` needs two or more seeds.")
            other = replace(self, seed=self.next_seed or 0)
            pair = {self.name: checkpoint, other.name: self._checkpoint(other._training(opened)[1])}
            stages.append(CrossPlayStage(run, pair))
        return stages

    def _listed(
        self, spec: str, own: Run, checkpoint: PlannedCheckpoint, opened: Opened
    ) -> tuple[str, tuple[Run, list[Stage]]]:
        """Plans one of `evaluations`. All of a model's checkpoints play the same games, and meet the untrained one."""
        is_of_task = checkpoint.folder or own.base_stage  # or it is the same for every task, and is evaluated once
        name = f"{own.task.folder if is_of_task else 'any'}-{self.name}"
        if spec.strip().casefold().startswith(LM_EVAL):
            check_installed("lm_eval", "lm-eval")
            if checkpoint.lookahead:
                raise UserError(f"The arm {self.arm} looks ahead, which needs a game, and lm-eval has none.")
            folder, tasks = harness_folder(own.folder.parent, spec) / name, task_names(spec)
            stage = HarnessStage(own.base, checkpoint, tasks, own.config, folder, own.base_stage)
            return LM_EVAL + ",".join(tasks), (own, [stage])
        recipes = self.choices.recipes if spec in self.study.tasks else None
        choices = replace(self.choices, task=spec, recipes=recipes).for_this_call(_ONLY_INSTANCES)
        run = self._as_evaluated(choices, opened)
        run = replace(run, base=own.base, base_stage=own.base_stage)
        if run.task.name == GAMABENCH:
            return GAMABENCH, (run, [BenchStage(Bench.of_run(run), Playable(name, run, checkpoint), name)])
        return run.task.name, (run, [EvalStage(run, checkpoint, name, (UNTRAINED, BASE))])


@dataclass(frozen=True)
class CellPlan:
    """A cell with its stages."""

    cell: Cell
    run: Run  # on the training task, with the settings that all arms share
    sft: SftStage
    made: Made | None  # the stage of its checkpoint, which `base` lacks
    evaluations: Mapping[str, Sequence[Stage]]  # by name
    evaluated_in: Sequence[Run]

    @property
    def axes(self) -> Record:
        """The cell's place in the study."""
        cell = self.cell
        return {"model": cell.source.name, "task": self.run.task.name, "arm": cell.arm, "seed": cell.seed}

    @property
    def goals(self) -> list[Stage]:
        """The stages from which its figures are read."""
        return [stage for stages in self.evaluations.values() for stage in stages]

    @property
    def stages(self) -> list[Stage]:
        """All its stages, in order."""
        return in_order(self.goals)

    def relative(self, stage: Stage) -> str:
        """Returns a stage's folder within the study's, which is how other processes and machines know it."""
        return stage.folder.relative_to(self.cell.folder).as_posix()

    def store_settings(self) -> None:
        """Records the settings, so that the study resumes as it began whatever a later release's defaults."""
        write_settings(self.run.folder, of_experiment(self.sft.run.choices))
        if isinstance(self.made, OfflineStage | OnlineStage):
            algorithm, online = self.cell.study.algorithm(self.cell.arm), isinstance(self.made, OnlineStage)
            write_settings(self.made.folder, of_experiment(self.made.run.choices, algorithm, online))
        for run in (run for run in self.evaluated_in if not (run.folder / SETTINGS).exists()):
            write_settings(run.folder, with_base(run.choices.layered(), StoredSettings()))


def _games_of(stage: Stage) -> list[str]:
    return list(stage.task.settings) if isinstance(stage, EvalStage | BenchStage) else []


def _as_begun(choices: Choices) -> Choices:
    """Keeps the stored defaults, preset and recipe, so that a line which leaves the study's file stops counting."""
    return replace(choices, stored=choices.stored.model_copy(update={"given": {}}))


def _seeded(choices: Choices, seed: int) -> Choices:
    return choices.with_overrides({"seed": seed})
