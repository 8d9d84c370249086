"""Which stages each command asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.algorithms.fopo import Fopo
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import AlgorithmSpec, find_algorithm
from foresight.config.loading import Choices
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation.panel import SFT
from foresight.io.files import Record
from foresight.io.manifest import hash_input
from foresight.models.source import Source
from foresight.stages.base import Stage
from foresight.stages.checkpoints import ONLINE, existing_checkpoint, fitting_checkpoints
from foresight.stages.crossplay import CrossPlayStage, cross_results, cross_stages
from foresight.stages.episodes import EpisodesStage
from foresight.stages.evaluation import EvalStage, stage_results
from foresight.stages.exploit import ExploitStage
from foresight.stages.offline import OfflineStage
from foresight.stages.online import OnlineStage
from foresight.stages.releases import as_begun
from foresight.stages.run import BASE, PlannedCheckpoint, Run, check_name
from foresight.stages.sft import SftStage, usual_sft
from foresight.stages.trainset import TrainsetStage, plays_games
from foresight.stages.variants import usual_or_variant


@dataclass(frozen=True)
class Evaluation:
    """These are the stages of one `eval`, and their results once they have run."""

    run: Run
    panels: Sequence[EvalStage]
    exploits: Sequence[ExploitStage] = ()
    pairs: Sequence[CrossPlayStage] = ()

    @property
    def stages(self) -> list[Stage]:
        """Lists all the stages."""
        return [*self.panels, *self.exploits, *self.pairs]

    def results(self) -> list[Record]:
        """Returns the rows of `eval --json`."""
        results = [result for stage in [*self.panels, *self.exploits] for result in stage_results(stage)]
        for sft in (stage for stage in self.panels if stage.folder.name == SFT):
            results += [gain for stage in self.panels if stage is not sft for gain in stage.gains_over(sft)]
        return results + cross_results(self.run, self.pairs)

    def sample_game(self) -> tuple[Episode, str]:
        """Returns the last checkpoint's first game, and its name."""
        return next(self.panels[-1].episodes()), self.panels[-1].folder.name


class Planner:
    """Each method returns the stage that a command asks for, which knows the stages before it. Nothing is run."""

    def __init__(self, source: Source, choices: Choices, out: Path, may_branch: bool = False) -> None:
        """With `may_branch`, as for an experiment that has a name, no earlier stage is refused for being different."""
        self.choices = as_begun(choices, out / source.name)
        self.run = Run.open(source, *self.choices.resolve(), out, may_branch)

    def sft(self, name: str | None = None, start: Path | None = None) -> SftStage:
        """Plans SFT, from the base model or from `start`."""
        return SftStage(self.run, name, self._given(start)) if name or start else usual_sft(self.run)

    def episodes(self, name: str | None = None, start: Path | None = None) -> EpisodesStage:
        """Plans self-play by the SFT policy, or by `start`."""
        return EpisodesStage(self.run, self._policy(start), self.run.folder_for("episodes", name))

    def trainset(self, name: str | None = None, start: Path | None = None) -> TrainsetStage:
        """Plans the labelling of those games."""
        run, policy, folder = self.run, self._policy(start), self.run.folder_for("trainset", name)
        home = folder if name and start else run.folder
        games = None
        if plays_games(run, 1):
            games = usual_or_variant(
                lambda n: EpisodesStage(run, policy, home / n), "episodes", run.config, run.may_branch
            )
        return TrainsetStage(run, policy, folder, games)

    def train(
        self,
        algorithm: AlgorithmSpec,
        online: bool = False,
        name: str | None = None,
        iterations: int | None = None,
        start: Path | None = None,
    ) -> Stage:
        """Plans RL, from the SFT policy or from `start`."""
        method = find_algorithm(algorithm)
        run = self.run.with_config(self.choices.resolve(method, online)[0], method)
        if online:
            return OnlineStage(run, name or method.name + ONLINE, self._given(start))
        return OfflineStage(run, name or method.name, iterations, self._given(start))

    def evaluation(self, wanted: Sequence[str] | None, name: str | None = None, exploit: bool = False) -> Evaluation:
        """Plans the evaluation of these checkpoints, by default of all that are finished."""
        wanted = wanted or fitting_checkpoints(self.run) or ["base" if self.run.base.adapter else SFT]
        if name and len(wanted) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        checkpoints = {check_name(name) if name else label: checkpoint for label, checkpoint in map(self._find, wanted)}
        exploits = [ExploitStage(self.run, checkpoint, label) for label, checkpoint in checkpoints.items() if exploit]
        return Evaluation(self.run, self._panels(checkpoints), exploits, cross_stages(self.run, checkpoints))

    def demo(self) -> Evaluation:
        """Plans every stage with PPO and FoPO, and the evaluation of each checkpoint."""
        trained = [self.sft(), self.train(Ppo), self.train(Fopo)]
        checkpoints = {"base": BASE} | {stage.folder.name: PlannedCheckpoint.of(stage) for stage in trained}
        return Evaluation(self.run, self._panels(checkpoints))

    def _panels(self, checkpoints: Mapping[str, PlannedCheckpoint]) -> list[EvalStage]:
        return [EvalStage(self.run, checkpoint, label) for label, checkpoint in checkpoints.items()]

    def _find(self, wanted: str) -> tuple[str, PlannedCheckpoint]:
        """Returns a checkpoint, after the name that its results go by."""
        checkpoint = existing_checkpoint(self.run, wanted)
        if checkpoint is None:
            stage = self.sft() if wanted == SFT else self.train(wanted.removesuffix(ONLINE), wanted.endswith(ONLINE))
            checkpoint = PlannedCheckpoint.of(stage)
        elif checkpoint.folder and checkpoint.folder.resolve() != (self.run.folder / Path(wanted).name).resolve():
            wanted = f"{checkpoint.folder.resolve().name}-{hash_input(checkpoint.folder)[:8]}"
        return Path(wanted).name, checkpoint

    def _given(self, start: Path | None) -> PlannedCheckpoint | None:
        return self.run.given(start) if start else None

    def _policy(self, start: Path | None) -> PlannedCheckpoint:
        return self._given(start) or PlannedCheckpoint.of(self.sft())
