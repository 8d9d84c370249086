"""One model on one task: where its stages go, and what they all start from."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foresight.algorithms.base import Algorithm, Parts
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import parts_of
from foresight.config.schema import Config
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games import Task
from foresight.io import Input, hash_input
from foresight.models.chat import Chat
from foresight.models.source import Source, check_access, is_adapter, model_inputs
from foresight.records.manifest import HUB_FOLDER, PLAY_FOLDER, SETTINGS, ModelFacts, read_manifest
from foresight.resolve.choices import Choices, Resolved
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player, Players
from foresight.rollout.players.lookahead import LookaheadPlayer, search_inputs, search_temperature
from foresight.rollout.record import Vet, part_for, record
from foresight.stages.data import DIALOGUES, DataStage, place_data
from foresight.stages.tiny import TinyStage
from foresight.workflow.placement import check_outputs, usual_or_variant
from foresight.workflow.stage import Stage

if TYPE_CHECKING:
    from foresight.models.loading import Policy
    from foresight.models.scoring import Scorer

SELF_TEACHING_SIZE = 3e9  # parameters. A model this large would only learn a script from templates
_STAGE_NAMES = {"base", "sft", "episodes", "trainset", "eval", "exploit", "cross-play"}
_STAGE_NAMES |= {PLAY_FOLDER, HUB_FOLDER, SETTINGS}


def check_name(name: str) -> str:
    """Returns the name, if it is safe as that of a folder."""
    if not re.fullmatch(r"\w[\w.+=-]*", name):
        raise UserError(f"--name {name!r} must be a plain folder name: letters, digits and . _ + = -")
    return name


def check_model(source: Source, config: Config) -> int:
    """Refuses a model that could not be loaded or talked to, and returns its number of parameters."""
    from foresight.hardware.devices import pick_device
    from foresight.models.checks import check_checkpoint, skeleton
    from foresight.models.loading import load_chat

    pick_device(config.runtime)
    model = skeleton(source)
    if source.adapter:
        check_checkpoint(source.adapter, source, model)
    if not source.described:
        load_chat(source, config.chat)
    return model.num_parameters()


def stage_folder(run: Path, stage: str, name: str | None) -> Path:
    """Returns the folder of a stage, which the user may have given another name."""
    if name != stage and name in _STAGE_NAMES:
        raise UserError(f"--name {name} is the folder of another stage. Choose another.")
    return run / check_name(name or stage)


def _facts_of(source: Source, config: Config, folder: Path) -> ModelFacts:
    """A model is checked once, and a Hub model keeps the revision with which its first run in this --out began."""
    weights = hash_input(Path(source.location)) if Path(source.location).is_dir() else None  # a folder can change
    places = itertools.chain(folder.glob("*/"), folder.parent.glob("*/sft/"), folder.glob("*/*/"))
    manifests = (m for m in map(read_manifest, places) if m and m.inputs.get("base model") == weights)
    for facts in (m.model for m in manifests if m.model and m.model.identity == source.identity):
        if weights or facts.revision:
            return facts
    source = check_access(source)
    return ModelFacts(identity=source.identity, parameters=check_model(source, config), revision=source.revision)


def _with_usable_precision(resolved: Resolved, has_begun: bool) -> Config:
    """bfloat16 on a CPU needs a processor that has it, and an adapter: all weights are trained in float32."""
    config = resolved.config
    if config.runtime.cpu_bfloat16 and config.sft.lora_rank and not has_begun:
        from foresight.hardware.devices import cpu_has_bfloat16

        return config.changed(runtime={"cpu_bfloat16": cpu_has_bfloat16()})
    return config if config.sft.lora_rank else config.changed(runtime={"cpu_bfloat16": False})


@dataclass(frozen=True)
class PlannedCheckpoint:
    """Weights on top of the base model, which a stage may have yet to make."""

    folder: Path | None = None
    stage: Stage | None = None
    lookahead: bool = False  # if so, it plays with search

    @classmethod
    def of(cls, stage: Stage) -> PlannedCheckpoint:
        """Returns the checkpoint that this stage writes."""
        return cls(stage.folder, stage)


BASE = PlannedCheckpoint()


@dataclass(frozen=True)
class Run:
    """One model on one task, with its settings and its folder."""

    choices: Choices
    config: Config
    task: Task
    sources: Mapping[str, str]  # where the settings came from
    base: Source
    folder: Path
    data: DataStage
    base_stage: Stage | None = None  # only `tiny` has to be made
    algorithm: type[Algorithm] = Ppo
    parameters: int = 0  # of the base model, unless that is `tiny`
    may_branch: bool = False  # if so, a shared stage that was made differently gets a variant beside it
    arm: str = ""  # in a study, the experiment that its checkpoints and evaluations belong to

    @classmethod
    def open(
        cls,
        source: Source,
        choices: Choices,
        out: Path,
        may_branch: bool = False,
        algorithm: type[Algorithm] | None = None,
    ) -> Run:
        """Plans the stages that all others start from. A model that is new to this folder is checked at once."""
        resolved = choices.layered(algorithm)
        config, task = _with_usable_precision(resolved, bool(choices.stored.base)), resolved.task
        folder = out / source.name / task.folder
        begin = partial(cls, choices, config, task, resolved.sources, algorithm=algorithm or Ppo, may_branch=may_branch)
        if not source.location:
            data = place_data(config, task, out)
            tiny = usual_or_variant(partial(TinyStage, config, task, data), folder / "base", may_branch)
            return begin(tiny.source, folder, data, tiny)
        facts = _facts_of(source, config, folder)
        source = replace(source, revision=facts.revision)
        data = place_data(config, task, out, source if facts.parameters >= SELF_TEACHING_SIZE else None)
        return begin(source, folder, data, parameters=facts.parameters)

    @property
    def facts(self) -> ModelFacts:
        """Returns what the manifests record of the base model."""
        return ModelFacts(identity=self.base.identity, parameters=self.parameters, revision=self.base.revision)

    def with_choices(self, choices: Choices, algorithm: type[Algorithm] | None = None) -> Run:
        """Returns the run with the same data and base model, and other settings for the stages after them."""
        resolved = choices.layered(algorithm)
        config = _with_usable_precision(resolved, bool(choices.stored.base))
        return replace(self, choices=choices, config=config, sources=resolved.sources, algorithm=algorithm or Ppo)

    @property
    def parts(self) -> Parts:
        """Returns the parts of the algorithm, as the settings choose them."""
        return parts_of(self.algorithm, self.config)

    @property
    def dialogues(self) -> Path:
        """Returns the file of dialogues that SFT imitates."""
        return self.data.folder / DIALOGUES

    def given(self, folder: Path) -> PlannedCheckpoint:
        """Returns a checkpoint that exists already, once it has been checked against the base model."""
        manifest = read_manifest(folder)
        its_own = manifest and manifest.finished and manifest.model and manifest.model.identity == self.base.identity
        if not (its_own and folder.parent == self.folder):
            self._check_fit(folder)
        if manifest:
            check_outputs(folder, manifest)
        return PlannedCheckpoint(folder)

    def _check_fit(self, checkpoint: Path) -> None:
        from foresight.models.checks import check_checkpoint, skeleton

        built = self.base_stage is None or self.base_stage.state == "done"
        check_checkpoint(checkpoint, self.base, skeleton(self.base) if built else None)

    @property
    def model_name(self) -> str:
        """Returns the name by which manifests know the base model."""
        return self.base.name if self.base_stage else self.base.identity

    def weights(self, checkpoints: Mapping[str, PlannedCheckpoint]) -> dict[str, Input]:
        """Returns the local files that these checkpoints are read from, as a stage's inputs."""
        folders: dict[str, Input] = {label: one.folder for label, one in checkpoints.items() if one.folder}
        for label in (label for label, checkpoint in checkpoints.items() if checkpoint.lookahead):
            folders |= search_inputs(self.config, label)
        # The files of `tiny` may have yet to be made, and its own stage vouches for its tokenizer.
        return {**folders, **({"base model": Path(self.base.location)} if self.base_stage else model_inputs(self.base))}

    def chat(self) -> Chat:
        """Loads the model's tokenizer and chat template."""
        from foresight.models.loading import load_chat

        return load_chat(self.base, self.config.chat)

    def policy(self, checkpoint: PlannedCheckpoint) -> Policy:
        """Puts a checkpoint on the base model."""
        from foresight.models.loading import Policy

        return Policy(self.base, checkpoint.folder)

    def player(self, name: str, checkpoint: PlannedCheckpoint, temperature: float) -> Player:
        """Loads a checkpoint to play."""
        from foresight.rollout.players.model import load_player

        if checkpoint.lookahead:
            policy = self.player(name, replace(checkpoint, lookahead=False), search_temperature(temperature))
            return LookaheadPlayer(name, policy, self.config)
        return load_player(name, self.policy(checkpoint), temperature, self.config)

    def play(self, matches: Sequence[Match], players: Players, work: Path, vet: Vet = None) -> Iterator[Episode]:
        """Plays the matches resumably, with a progress bar."""
        from foresight.rollout.engines.choose import games_at_once

        parallel = games_at_once(self.config.runtime)
        play_part = partial(play, self.task, players=players, parallel=parallel)
        return record(matches, play_part, part_for(players, parallel), work, vet)

    def model_to_train(self, checkpoint: PlannedCheckpoint) -> Any:
        """Loads a checkpoint to train. The base model gets a new adapter, unless all weights are to be trained."""
        from foresight.models.checks import check_end_token
        from foresight.models.loading import add_adapter, prepare_for_training

        model, chat = self._load(checkpoint), self.chat()
        model.generation_config.update(eos_token_id=sorted(chat.stop_ids), _from_model_config=False)  # to be saved
        if self.config.sft.lora_rank and self.policy(checkpoint).checkpoint is None:
            if self.config.runtime.check_end_token:
                check_end_token(model, chat, self.base.identity)
            model = add_adapter(model, self.config.sft.lora_rank, self.config.seed)
        return prepare_for_training(model, self.config.runtime)

    def scorer(self, checkpoint: PlannedCheckpoint, temperature: float) -> Scorer:
        """Loads a checkpoint to score given replies."""
        from foresight.models.scoring import Scorer

        return Scorer(self._load(checkpoint), temperature, self.config.runtime.pack_tokens)

    def _load(self, checkpoint: PlannedCheckpoint) -> Any:
        from foresight.models.loading import load_with_roles
        from foresight.rollout.engines.choose import make_room

        make_room()
        policy, runtime = self.policy(checkpoint), self.config.runtime
        adapted = is_adapter(policy.checkpoint) if policy.checkpoint else self.config.sft.lora_rank > 0
        # All weights are trained in float32. Reading them in bfloat16 would round the earlier stages' steps away.
        return load_with_roles(policy, runtime if adapted else runtime.model_copy(update={"precision": "float32"}))
