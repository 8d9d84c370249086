"""Which stages each command asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import transformers

from foresight.config.loading import Choices
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import read_models
from foresight.io.files import Record
from foresight.models.source import Source
from foresight.stages import evaluation
from foresight.stages.base import Stage, hash_input
from foresight.stages.checkpoints import ONLINE, existing_checkpoint, finished_checkpoints
from foresight.stages.crossplay import cross_results, cross_stages
from foresight.stages.exploit import exploit_stage
from foresight.stages.offline import train_stage
from foresight.stages.online import online_stage
from foresight.stages.run import Checkpoint, Run, check_name
from foresight.stages.selfplay import EPISODES, episodes_stage, trainset_stage
from foresight.stages.sft import sft_stage


@dataclass(frozen=True)
class Evaluation:
    """The stages of one `eval`, and their results once they have run."""

    run: Run
    panels: Sequence[Stage]
    exploits: Sequence[Stage] = ()
    pairs: Sequence[Stage] = ()

    @property
    def stages(self) -> list[Stage]:
        return [*self.panels, *self.exploits, *self.pairs]

    def results(self) -> list[Record]:
        results = [result for stage in [*self.panels, *self.exploits] for result in evaluation.stage_results(stage)]
        for sft in (stage for stage in self.panels if stage.folder.name == "sft"):
            results += [gain for its in self.panels if its is not sft for gain in evaluation.gains_over_sft(its, sft)]
        return results + cross_results(self.run, self.pairs)

    def sample_game(self) -> tuple[Episode, str]:
        """The last checkpoint's first game, and its name."""
        return next(read_models(Episode, self.panels[-1].folder / EPISODES)), self.panels[-1].folder.name


class Planner:
    def __init__(self, source: Source, choices: Choices, out: Path) -> None:
        transformers.logging.disable_progress_bar()  # one for each load and save would bury ours
        self.choices = choices
        self.run = Run.open(source, *choices.resolve(), out)

    def sft(self, name: str | None = None, start: Path | None = None) -> Stage:
        return sft_stage(self.run, name, self._given(start))

    def episodes(self, name: str | None = None, start: Path | None = None) -> Stage:
        return episodes_stage(self.run, self._policy(start), self.run.folder_for("episodes", name))

    def trainset(self, name: str | None = None, start: Path | None = None) -> Stage:
        folder = self.run.folder_for("trainset", name)
        games = (folder if name and start else self.run.folder) / "episodes"
        return trainset_stage(self.run, self._policy(start), folder, games)

    def train(self, algorithm: str, name: str | None = None, iterations: int = 1, start: Path | None = None) -> Stage:
        return train_stage(self._run_of(algorithm), name or algorithm, iterations, self._given(start))

    def train_online(self, algorithm: str, name: str | None = None, start: Path | None = None) -> Stage:
        return online_stage(self._run_of(algorithm, online=True), name or algorithm + ONLINE, self._given(start))

    def evaluation(self, wanted: Sequence[str] | None, name: str | None = None, exploit: bool = False) -> Evaluation:
        wanted = wanted or finished_checkpoints(self.run) or ["base" if self.run.base.adapter else "sft"]
        if name and len(wanted) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        checkpoints = {check_name(name) if name else its: checkpoint for its, checkpoint in map(self._find, wanted)}
        return Evaluation(
            self.run,
            [evaluation.eval_stage(self.run, checkpoint, its) for its, checkpoint in checkpoints.items()],
            [exploit_stage(self.run, checkpoint, its) for its, checkpoint in checkpoints.items()] if exploit else [],
            cross_stages(self.run, checkpoints),
        )

    def demo(self) -> Evaluation:
        trained = {"sft": self.sft(), "ppo": self.train("ppo"), "fopo": self.train("fopo")}
        checkpoints = {"base": Checkpoint()} | {name: Checkpoint.of(stage) for name, stage in trained.items()}
        return Evaluation(self.run, [evaluation.eval_stage(self.run, its, name) for name, its in checkpoints.items()])

    def _find(self, wanted: str) -> tuple[str, Checkpoint]:
        """A checkpoint, after the name that its results go by."""
        checkpoint = existing_checkpoint(self.run, wanted)
        if checkpoint is None and wanted.endswith(ONLINE):
            checkpoint = Checkpoint.of(self.train_online(wanted.removesuffix(ONLINE)))
        elif checkpoint is None:
            checkpoint = Checkpoint.of(self.sft() if wanted == "sft" else self.train(wanted))
        elif checkpoint.folder and checkpoint.folder != self.run.folder / Path(wanted).name:
            wanted = f"{checkpoint.folder.resolve().name}-{hash_input(checkpoint.folder)[:8]}"
        return Path(wanted).name, checkpoint

    def _run_of(self, algorithm: str, online: bool = False) -> Run:
        return replace(self.run, config=self.choices.resolve(algorithm, online)[0])

    def _given(self, start: Path | None) -> Checkpoint | None:
        return self.run.given(start) if start else None

    def _policy(self, start: Path | None) -> Checkpoint:
        return self._given(start) or Checkpoint.of(self.sft())
