"""The stage that makes `tiny`. From then on it is a model folder like any other."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from foresight.config.schema import Config
from foresight.config.settings import ChatSettings
from foresight.episode import Episode
from foresight.games import Task
from foresight.games.listed import random_legal
from foresight.io import Record, hash_input, move_files, read_models
from foresight.models.source import TINY, Source
from foresight.records.manifest import Lineage, ModelFacts, read_manifest
from foresight.records.migrations import design_hash
from foresight.rollout.lineup import teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import ranks
from foresight.seeds import derive_seed
from foresight.stages.data import DIALOGUES, DataStage, read_instances
from foresight.workflow.placement import changed_settings
from foresight.workflow.stage import Stage

_BABBLED_GAMES = 64
_REPLY_REPEATS = 4  # or the loss would be mostly boards, which nobody can predict. Repeats are read only once


class TinyStage(Stage):
    """Makes a tokenizer and a small transformer from the task's dialogues, and writes a whole model folder."""

    name = "base"
    trains = True

    def __init__(self, config: Config, task: Task, data: DataStage, folder: Path) -> None:
        self.config, self.task, self.data = config, task, data
        settings = config.pick("seed", "tiny")
        # It is named after what it is made from, so that an adapter for another tiny is noticed.
        recipe = {key: value for key, value in data.settings.items() if key not in ("data.validation", "data.test")}
        digest = derive_seed(settings | recipe, [*map(hash_input, data.files.values())])
        stored = read_manifest(folder)
        is_stored = stored and not changed_settings(stored.all_settings, settings | recipe)
        new = ModelFacts(identity=f"{TINY}-{digest:012x}", parameters=0)
        self.model = (stored and is_stored and stored.model) or new
        self.source = Source(TINY, str(folder), self.model.identity)
        dialogues = data.folder / (DIALOGUES if data.has_dialogues else "train.jsonl")
        super().__init__(folder, settings, {"dialogues": dialogues}, [data])

    def provenance(self) -> Record:
        name, design = self.folder.name, design_hash(self.earlier_settings | self.settings)
        lineage = Lineage(model=TINY, task=self.task.folder, name=name, stage=self.name, experiment=name, design=design)
        return {"lineage": lineage.model_copy(update={"seed": self.config.seed})}

    def make(self, folder: Path, work: Path) -> None:
        if self.data.has_dialogues:
            episodes = list(read_models(Episode, self.data.folder / DIALOGUES))
        else:
            episodes = _babble(self.config, self.task, self.data.folder)
        _pretrain(self.config, self.source, episodes, folder, work)


class _Babbler(Player):
    name = "babbler"

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [Reply(self._line(ask, Random(ask.seed))) for ask in asks]

    def _line(self, ask: Ask, rng: Random) -> str:
        if ask.game.legal(ask.role, ()):
            return random_legal(ask.game, ask.role, rng)
        return " ".join(rng.choices(ask.observation.split() or ["Hello."], k=6))


def _babble(config: Config, task: Task, data: Path) -> list[Episode]:
    """Where there is no teacher, tiny still needs the game's words and the form of a chat."""
    matches = teaching_matches(task, read_instances(data, "train"), _BABBLED_GAMES, _Babbler.name, config.seed)
    return play(task, matches, {_Babbler.name: _Babbler()}, config.runtime.parallel_games)


def _instance_words(episodes: Sequence[Episode]) -> set[str]:
    values = (str(value) for episode in episodes for value in episode.instance.data.values())
    return {word for value in values for word in re.findall(r"[^\W\d_]+", value)}


def _pretrain(config: Config, source: Source, episodes: list[Episode], folder: Path, work: Path) -> None:
    """On every token of the task's dialogues: rules and boards as well as replies."""
    from transformers import logging

    from foresight.models.loading import Policy, load_chat, load_model, prepare_for_training, save_checkpoint
    from foresight.models.scoring import Span
    from foresight.models.tiny import random_model, train_tokenizer
    from foresight.training.data.encode import Example, imitation_examples
    from foresight.training.sft import SftPlan, fine_tune

    settings = config.tiny
    texts = (text for episode in episodes for turn in episode.turns for text in (turn.observation, turn.text))
    names = _instance_words(episodes) if settings.names else set()
    tokenizer = train_tokenizer(texts, settings.vocabulary, settings.phrases, names)

    def save_untrained() -> Source:
        logging.disable_progress_bar()
        tokenizer.save_pretrained(work / "untrained")
        random_model(tokenizer, settings, config.seed, names).save_pretrained(work / "untrained")
        return replace(source, location=str(work / "untrained"))

    untrained = ranks.from_first(save_untrained)  # transformers writes nothing from the other processes
    examples = []
    for example in imitation_examples(episodes, load_chat(untrained, ChatSettings())):
        rows = {id(span.row): span.row for span in example.spans}.values()
        examples.append(Example([Span(row, 1, len(row)) for row in rows] + _REPLY_REPEATS * example.spans))
    plan = SftPlan(examples, settings.steps, settings.dialogues_per_step, settings.learning_rate, config.seed)
    model = prepare_for_training(load_model(Policy(untrained), config.runtime), config.runtime)
    fine_tune(model, plan, config.runtime, folder, work)
    save_checkpoint(model, source, folder, work)
    tokenizer.save_pretrained(work / "tokenizer")
    move_files(work / "tokenizer", folder)
