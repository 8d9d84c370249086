"""One model on one task: where its stages go, and what they all start from."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from foresight.config.loading import Config
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games import Task
from foresight.io.files import Record
from foresight.models.chat import Chat
from foresight.models.checks import check_checkpoint, skeleton
from foresight.models.loading import Policy, add_adapter, load_chat, load_model, prepare_for_training
from foresight.models.scoring import Scorer
from foresight.models.source import Source
from foresight.rollout.engines.choose import games_at_once
from foresight.rollout.engines.vllm_hosts import free_gpu
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.model import ModelPlayer
from foresight.rollout.record import record
from foresight.runtime.devices import pick_device
from foresight.stages.base import HUB_FOLDER, PLAY_FOLDER, Stage
from foresight.stages.data import DIALOGUES, data_stage
from foresight.stages.tiny import tiny_stage

_SELF_TEACHING_SIZE = 3e9  # parameters. A model this large would only learn a script from templates
_STAGE_NAMES = ("base", "sft", "episodes", "trainset", "eval", "exploit", "cross-play", PLAY_FOLDER, HUB_FOLDER)


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+=-]*", name):
        raise UserError(f"--name {name!r} must be a plain folder name: letters, digits and . _ + = -")
    return name


@dataclass(frozen=True)
class Checkpoint:
    """Weights on top of the base model, which a stage may have yet to make."""

    folder: Path | None = None
    stage: Stage | None = None

    @classmethod
    def of(cls, stage: Stage) -> "Checkpoint":
        return cls(stage.folder, stage)


@dataclass(frozen=True)
class Run:
    config: Config
    task: Task
    base: Source
    folder: Path
    data: Stage
    base_stage: Stage | None = None  # only `tiny` has to be made

    @classmethod
    def open(cls, source: Source, config: Config, task: Task, out: Path) -> "Run":
        pick_device(config.runtime)
        folder = out / source.name / task.folder
        if not source.location:
            data = data_stage(config, task, out)
            source, stage = tiny_stage(config, task, data, folder / "base")
            return cls(config, task, source, folder, data, stage)
        model = skeleton(source)
        if source.adapter:
            check_checkpoint(source.adapter, source, model)
        large = model.num_parameters() >= _SELF_TEACHING_SIZE
        load_chat(source, config.chat)
        return cls(config, task, source, folder, data_stage(config, task, out, source if large else None))

    @property
    def dialogues(self) -> Path:
        return self.data.folder / DIALOGUES

    def folder_for(self, stage: str, name: str | None) -> Path:
        if name != stage and name in _STAGE_NAMES:
            raise UserError(f"--name {name} is the folder of another stage. Choose another.")
        return self.folder / check_name(name or stage)

    def given(self, folder: Path) -> Checkpoint:
        """A checkpoint that exists already, checked against the base model."""
        built = self.base_stage is None or self.base_stage.state == "done"
        check_checkpoint(folder, self.base, skeleton(self.base) if built else None)
        return Checkpoint(folder)

    def stage(
        self,
        name: str,
        folder: Path,
        settings: Record,
        run: Callable[[Path, Path], None],
        checkpoints: dict[str, Checkpoint],
        inputs: dict[str, Path],
        needs: Sequence[Stage] = (),
        trains: bool = False,
    ) -> Stage:
        """A stage that also depends on the seed, the base model and the given checkpoints."""
        earlier = [self.data, self.base_stage, *(checkpoint.stage for checkpoint in checkpoints.values()), *needs]
        settings = {"model": self.model_name} | self.config.pick("seed") | settings
        inputs = self.weights(checkpoints) | inputs
        return Stage(name, folder, settings, run, [stage for stage in earlier if stage], inputs, trains=trains)

    @property
    def model_name(self) -> str:
        return self.base.name if self.base_stage else self.base.identity

    def weights(self, checkpoints: Mapping[str, Checkpoint]) -> dict[str, Path]:
        """The local folders that these checkpoints are read from."""
        folders = {label: checkpoint.folder for label, checkpoint in checkpoints.items() if checkpoint.folder}
        folders |= {"MODEL": self.base.adapter} if self.base.adapter else {}
        local = self.base_stage or Path(self.base.location).is_dir()
        return folders | ({"base model": Path(self.base.location)} if local else {})

    def chat(self) -> Chat:
        return load_chat(self.base, self.config.chat)

    def policy(self, checkpoint: Checkpoint) -> Policy:
        return Policy(self.base, checkpoint.folder)

    def player(self, name: str, checkpoint: Checkpoint, temperature: float) -> ModelPlayer:
        return ModelPlayer.load(name, self.policy(checkpoint), temperature, self.config.chat, self.config.runtime)

    def play(self, matches: Sequence[Match], players: Mapping[str, Player], work: Path) -> Iterator[Episode]:
        """Resumably, with a progress bar."""
        parallel = games_at_once(self.config.runtime)
        return record(matches, partial(play, self.task, players=players, parallel=parallel), parallel, work)

    def model_to_train(self, checkpoint: Checkpoint) -> Any:
        """The base model gets a new adapter, unless all weights are to be trained."""
        model = self._load(checkpoint)
        if self.config.sft.lora_rank and self.policy(checkpoint).checkpoint is None:
            model = add_adapter(model, self.config.sft.lora_rank, self.config.seed)
        return prepare_for_training(model, self.config.runtime)

    def scorer(self, checkpoint: Checkpoint, temperature: float) -> Scorer:
        return Scorer(self._load(checkpoint), temperature, self.config.runtime.pack_tokens)

    def _load(self, checkpoint: Checkpoint) -> Any:
        free_gpu()
        return load_model(self.policy(checkpoint), self.config.runtime)
