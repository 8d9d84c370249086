"""Which stages each command asks for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import transformers

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.files import Record, read_models
from foresight.models.source import Source
from foresight.pipeline import evaluation
from foresight.pipeline.config import Choices
from foresight.pipeline.reinforce import train_stage
from foresight.pipeline.run import Checkpoint, Run, check_name
from foresight.pipeline.selfplay import EPISODES, episodes_stage, trainset_stage
from foresight.pipeline.sft import sft_stage
from foresight.pipeline.stage import Stage, hash_input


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
        run = replace(self.run, config=self.choices.resolve(algorithm)[0])
        return train_stage(run, name or algorithm, iterations, self._given(start))

    def evaluations(self, checkpoints: Sequence[str] | None, name: str | None = None) -> list[Stage]:
        checkpoints = checkpoints or evaluation.finished_checkpoints(self.run) or ["sft"]
        if name and len(checkpoints) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        return [self._evaluation(checkpoint, name) for checkpoint in checkpoints]

    def demo(self) -> list[Stage]:
        trained = {"sft": self.sft(), "ppo": self.train("ppo"), "fopo": self.train("fopo")}
        checkpoints = {"base": Checkpoint()} | {name: Checkpoint.of(stage) for name, stage in trained.items()}
        return [evaluation.eval_stage(self.run, checkpoint, name) for name, checkpoint in checkpoints.items()]

    def results(self, evaluations: Sequence[Stage], with_scripts: bool) -> list[Record]:
        results = [result for stage in evaluations for result in evaluation.stage_results(stage)]
        return results + (evaluation.scripted_results(self.run) if with_scripts else [])

    def sample_game(self, evaluated: Stage) -> Episode:
        return next(read_models(Episode, evaluated.folder / EPISODES))

    def _evaluation(self, wanted: str, name: str | None) -> Stage:
        checkpoint = evaluation.existing_checkpoint(self.run, wanted)
        if checkpoint is None:
            checkpoint = Checkpoint.of(self.sft() if wanted == "sft" else self.train(wanted))
        elif checkpoint.folder and checkpoint.folder != self.run.folder / Path(wanted).name:
            wanted = f"{checkpoint.folder.resolve().name}-{hash_input(checkpoint.folder)[:8]}"
        return evaluation.eval_stage(self.run, checkpoint, check_name(name) if name else Path(wanted).name)

    def _given(self, start: Path | None) -> Checkpoint | None:
        return self.run.given(start) if start else None

    def _policy(self, start: Path | None) -> Checkpoint:
        return self._given(start) or Checkpoint.of(self.sft())
