"""The data stage: instances for each split, and dialogues to imitate."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from random import Random

from foresight.bridges.imports import ONGOING, read_episodes
from foresight.config.schema import Config
from foresight.episode import Episode, Instance
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.base import SPLITS
from foresight.io import read_models
from foresight.io.files import write_models
from foresight.io.manifest import Input, hash_input, read_manifest
from foresight.models.source import TINY, Source, check_access, find_source
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, ScriptedPlayer, scripted_players
from foresight.rollout.record import record, report_outcomes
from foresight.rollout.reword import reword
from foresight.rollout.schedule import teaching_matches
from foresight.runtime.progress import log
from foresight.seeds import derive_seed
from foresight.stages.base import Stage
from foresight.stages.inputs import game_code, game_files, game_settings, numbered

DIALOGUES = "sft.jsonl"


def read_instances(data: Path, *splits: str) -> list[Instance]:
    """Reads the instances of these splits from a data stage's folder."""
    return [instance for split in splits for instance in read_models(Instance, data / f"{split}.jsonl")]


def usable_imports(paths: Sequence[Path], task: Task, data: Path) -> Iterator[Episode]:
    """Yields the user's games and rows, less those that are unfinished or would leak a held-out instance."""
    held_out = {(instance.game, instance.key) for instance in read_instances(data, "validation", "test")}
    left_out: Counter[str] = Counter()
    for _, episode in read_episodes(paths, task):
        if episode.outcome == ONGOING:
            left_out["are unfinished by our rules"] += 1
        elif (episode.instance.game, episode.instance.key) in held_out:
            left_out["are on held-out instances"] += 1
        else:
            yield episode
    for reason, count in left_out.items():
        log.warning("%d imported games %s, and are left out.", count, reason)


def check_files(paths: Sequence[Path], task: Task) -> None:
    """Reads the files to their ends, so that a bad line is reported before any long work."""
    for _ in read_episodes(paths, task):
        pass


def sound(task: Task, episodes: Iterable[Episode]) -> list[Episode]:
    """Keeps the episodes that are worth imitating: those without a forfeit, a broken rule or a blunder."""
    kept, total = [], 0
    for episode in episodes:
        total += 1
        if task.game_of(episode).is_sound(episode.outcome):
            kept.append(episode)
    if not kept:
        raise UserError(f"None of the {total} dialogues is fit to imitate. Choose a better data.teacher.")
    if len(kept) < total:
        log.info("%d of %d dialogues end in a forfeit or a fault, and are not imitated.", total - len(kept), total)
    return kept


class DataStage(Stage):
    """This writes the instances of each split, and `sft.jsonl`.

    Its folder is named after all that it depends on, so that models and presets share it or sit side by side.
    """

    name = "data"

    def __init__(self, config: Config, task: Task, out: Path, auto_teacher: Source | None = None) -> None:
        self.config, self.task = config, task
        self.teacher = _find_teacher(config.data.teacher, task, auto_teacher)
        self.reworder = _find_model(config.data.reworder, "data.reworder") if config.data.reworder else None

        settings = config.pick("seed", "data") | game_settings(config, task)
        settings["data.teacher"] = self.teacher.identity if isinstance(self.teacher, Source) else self.teacher
        self.files = game_files(task) | numbered("data file", config.data.files)
        for name, model in {"teacher": self.teacher, "reworder": self.reworder}.items():
            if isinstance(model, Source):
                settings |= config.pick("chat")
                self.files |= {name: Path(model.location)} if Path(model.location).is_dir() else {}

        def folder_for(inputs: Mapping[str, Input]) -> Path:
            digest = derive_seed(config.unusual(settings), [*map(hash_input, inputs.values())])
            return out / "data" / task.folder / f"{digest:012x}"[:8]

        inputs, from_earlier_release = self.files | game_code(task), read_manifest(folder_for(self.files))
        super().__init__(folder_for(self.files if from_earlier_release else inputs), settings, inputs)
        if self.state != "done":
            self._check()

    @property
    def has_dialogues(self) -> bool:
        """Tells whether there is anything for SFT to imitate."""
        return bool(self.teacher or self.config.data.files)

    def _check(self) -> None:
        if not self.config.data.dialogues and not self.config.data.files:
            raise UserError("data.dialogues is 0 and data.files is empty, so there would be nothing to imitate.")
        check_files(self.config.data.files, self.task)
        for split in SPLITS:
            self._instances(split, 1)

    def make(self, folder: Path, work: Path) -> None:
        settings = self.config.data
        for split in SPLITS:
            instances = self._instances(split, getattr(settings, split))
            write_models(folder / f"{split}.jsonl", instances)
            log.info("%s: %d instances.", split, len(instances))
        if self.teacher is None and not settings.files:
            return
        train = read_instances(folder, "train")
        taught = self._teach(self.teacher, train, work) if self.teacher and settings.dialogues else []
        write_models(folder / DIALOGUES, itertools.chain(taught, usable_imports(settings.files, self.task, folder)))
        report_outcomes(self.task, read_models(Episode, folder / DIALOGUES))

    def _instances(self, split: str, count: int) -> list[Instance]:
        instances = []
        for game in self.task.games:
            rng = Random(derive_seed(self.config.seed, "instances", game.name, split))
            found = game.instances(self.task.settings[game.name], split, count, rng)
            if not found:
                raise UserError(
                    f"{game.name} has no instance for the {split} split. "
                    f"Give it more words, or loosen the {game.section} settings."
                )
            instances += found
        return instances

    def _teach(self, who: str | Source, instances: list[Instance], work: Path) -> Iterable[Episode]:
        config, task, parallel = self.config, self.task, self.config.runtime.parallel_games
        if isinstance(who, str):
            task = task.only(game.name for game in task.games if game.scripts)
            instances = _scriptable(task, [instance for instance in instances if instance.game in task.settings])
        teacher = ScriptedPlayer(who) if isinstance(who, str) else self._load(who)
        reworder = self._load(self.reworder) if self.reworder else None

        def teach(matches: Sequence[Match], on_end: Callable[[Episode], None]) -> list[Episode]:
            final = isinstance(who, str) and not reworder  # whether a game is kept just as it was played
            episodes = play(task, matches, {teacher.name: teacher}, parallel, on_end=on_end if final else None)
            if not isinstance(who, str):
                episodes = [episode.as_text() for episode in episodes]  # a student has its own tokenizer
            if not reworder:
                return episodes
            batches = (episodes[start : start + parallel] for start in range(0, len(episodes), parallel))
            return [episode for batch in batches for episode in reword(task, batch, reworder)]

        matches = teaching_matches(task, instances, config.data.dialogues, teacher.name, config.seed)
        return record(matches, teach, parallel, work)

    def _load(self, source: Source) -> Player:
        from foresight.models.loading import Policy  # torch, which scripted data does without
        from foresight.rollout.players.model import ModelPlayer

        config = self.config
        return ModelPlayer.load(source.name, Policy(source), config.data.temperature, config.chat, config.runtime)


def _scriptable(task: Task, instances: list[Instance]) -> list[Instance]:
    kept = [instance for instance in instances if task.start(instance, 0).scriptable]
    if {instance.game for instance in kept} != set(task.settings):
        raise UserError(
            "The scripted teacher needs words with associations, and no training word has any. "
            "Write them as `word: association, association`, or set data.teacher to a model."
        )
    if len(kept) < len(instances):
        log.warning("The scripted teacher can play %d of the %d training instances.", len(kept), len(instances))
    return kept


def _find_teacher(name: str, task: Task, auto_teacher: Source | None) -> str | Source | None:
    if name in ("auto", DEFAULT_SCRIPT) and not any(game.scripts for game in task.games):
        return None
    if name == "auto":
        return auto_teacher or DEFAULT_SCRIPT
    if name == DEFAULT_SCRIPT or any(name in game.scripts for game in task.games):
        scripted_players(task, [name])
        return name
    scripts = ", ".join([DEFAULT_SCRIPT, *(script for game in task.games for script in game.scripts)])
    return _find_model(name, f"data.teacher (a model, or one of {scripts})")


def _find_model(name: str, key: str) -> Source:
    try:
        source = find_source(name)
        if source.name == TINY and not source.location:
            raise UserError("tiny is made from this data. Give the folder of one that exists.")
        check_access(source)
    except UserError as error:
        raise UserError(f"{key}: {error}") from error
    return source
