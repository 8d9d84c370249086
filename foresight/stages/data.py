"""The data stage: instances for each split, and dialogues to imitate."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from foresight.bridges.imports import ONGOING, read_episodes
from foresight.config.schema import Config
from foresight.episode import Episode, Instance
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.base import SPLITS, Game
from foresight.games.external.remote import RemoteGame
from foresight.io import read_models
from foresight.io.files import chunks, write_models
from foresight.io.manifest import Input, hash_input, read_manifest
from foresight.models.source import TINY, Source, check_access, find_source
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.endpoint import ENDPOINT, Endpoint, EndpointPlayer
from foresight.rollout.players.langchain import LANGCHAIN, LangChainPlayer
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, ScriptedPlayer, find_script, scripted_players
from foresight.rollout.record import Play, part_for, record, report_outcomes
from foresight.rollout.reword import reword
from foresight.rollout.schedule import teaching_matches
from foresight.runtime.cores import spread, usable_cores
from foresight.runtime.progress import log, notice_once
from foresight.seeds import derive_seed
from foresight.stages.base import Stage
from foresight.stages.inputs import game_code, game_files, game_settings, numbered

DIALOGUES = "sft.jsonl"
_SCRIPTED_PART = 1000  # games for each core between two saves

Model = Source | Endpoint | LangChainPlayer
"""A model that can teach or reword: a local one, or one behind a service."""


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
        self.teacher = _find_teacher(config, task, auto_teacher)
        self.reworder = _find_model(config.data.reworder, "data.reworder", config) if config.data.reworder else None

        settings = config.pick("seed", "data") | game_settings(config, task)
        settings["data.teacher"] = self.teacher.identity if isinstance(self.teacher, Source) else self.teacher
        self.files = game_files(task) | numbered("data file", config.data.files)
        for name, model in {"teacher": self.teacher, "reworder": self.reworder}.items():
            if isinstance(model, Endpoint | LangChainPlayer):
                settings[f"data.{name}"] = model.name  # which has no address, so a service may move
                settings |= (
                    config.pick("chat.reply_tokens", "endpoint.reply_tokens") if isinstance(model, Endpoint) else {}
                )
            elif isinstance(model, Source):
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

    @property
    def plays(self) -> bool:
        return any(isinstance(model, Source) for model in (self.teacher, self.reworder))

    def _check(self) -> None:
        if not self.config.data.dialogues and not self.config.data.files:
            raise UserError("data.dialogues is 0 and data.files is empty, so there would be nothing to imitate.")
        for model in (self.teacher, self.reworder):
            if isinstance(model, Endpoint):
                model.key(self.config.endpoint)
        if self.config.data.files and not sum(1 for _ in read_episodes(self.config.data.files, self.task)):
            self._report_no_imports()
        for split in SPLITS:
            self.instances(split, 1)

    def _report_no_imports(self) -> None:
        message = "Every row is left out, so nothing in data.files is left to imitate."
        if not (self.teacher and self.config.data.dialogues):
            raise UserError(message)
        notice_once(message)

    def make(self, folder: Path, work: Path) -> None:
        settings = self.config.data
        for split in SPLITS:
            instances = self.instances(split)
            write_models(folder / f"{split}.jsonl", instances)
            log.info("%s: %d instances.", split, len(instances))
        if self.teacher is None and not settings.files:
            return
        train = read_instances(folder, "train")
        taught = self._teach(self.teacher, train, work) if self.teacher and settings.dialogues else []
        write_models(folder / DIALOGUES, itertools.chain(taught, self._imports(folder)))
        report_outcomes(self.task, read_models(Episode, folder / DIALOGUES))

    def _imports(self, folder: Path) -> Iterator[Episode]:
        episode = None
        for episode in usable_imports(self.config.data.files, self.task, folder):
            yield episode
        if self.config.data.files and episode is None:
            self._report_no_imports()

    def instances(self, split: str, count: int | None = None) -> list[Instance]:
        """Draws a split's instances, by default as many for each game as the stage writes."""
        instances, count = [], count or getattr(self.config.data, split)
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

    def _teach(self, who: str | Model, instances: list[Instance], work: Path) -> Iterable[Episode]:
        config, task, parallel = self.config, self.task, self.config.runtime.parallel_games
        if isinstance(who, str):
            task = task.only(game.name for game in task.games if game.scripts)
            instances = _scriptable(task, [instance for instance in instances if instance.game in task.settings])
        teacher = ScriptedPlayer(who) if isinstance(who, str) else self._load(who)
        reworder = self._load(self.reworder) if self.reworder else None
        if self.plays:
            from foresight.rollout.engines.choose import games_at_once  # and with it torch

            parallel = games_at_once(config.runtime)

        teach: Play = partial(_play_as_text, task, teacher, parallel)
        part_size = part_for({teacher.name: teacher}, parallel)
        if isinstance(who, str) and _runs_here(task):
            teach, part_size = partial(_on_all_cores, teach), _SCRIPTED_PART * usable_cores()
        matches = teaching_matches(task, instances, config.data.dialogues, teacher.name, config.seed)
        if reworder is None:
            return record(matches, teach, part_size, work)
        drafts = {episode.id: episode for episode in record(matches, teach, part_size, work / "drafts")}
        return record(matches, partial(_reword_drafts, task, drafts, reworder, parallel), 4 * parallel, work)

    def _load(self, model: Model) -> Player:
        config = self.config
        if isinstance(model, LangChainPlayer):
            return model
        if isinstance(model, Endpoint):
            return EndpointPlayer(model, config.endpoint, config.data.temperature, config.chat.reply_tokens)
        from foresight.models.loading import Policy  # torch, which scripted data does without
        from foresight.rollout.players.model import ModelPlayer

        return ModelPlayer.load(model.name, Policy(model), config.data.temperature, config.chat, config.runtime)


def _play_as_text(
    task: Task,
    teacher: Player,
    parallel: int,
    matches: Sequence[Match],
    on_end: Callable[[Episode], None] | None = None,
) -> list[Episode]:
    """A student has its own tokenizer, so only the text is kept."""
    ended = on_end and (lambda episode: on_end(episode.as_text()))
    return [episode.as_text() for episode in play(task, matches, {teacher.name: teacher}, parallel, on_end=ended)]


def _on_all_cores(
    teach: Callable[..., list[Episode]], matches: Sequence[Match], on_end: Callable[[Episode], None]
) -> list[Episode]:
    """Scripted games cost too little to be worth rescuing one by one, so `on_end` is not called."""
    return spread(teach, matches)


def _runs_here(task: Task) -> bool:
    return not any(issubclass(game, RemoteGame) for game in task.games)


def _reword_drafts(
    task: Task,
    drafts: Mapping[str, Episode],
    reworder: Player,
    parallel: int,
    matches: Sequence[Match],
    on_end: Callable[[Episode], None],
) -> list[Episode]:
    episodes = []
    for batch in chunks((drafts[match.id] for match in matches), parallel):
        for episode in reword(task, batch, reworder):
            on_end(episode)
            episodes.append(episode)
    return episodes


def _scriptable(task: Task, instances: list[Instance]) -> list[Instance]:
    picky = {game.name for game in task.games if game.scriptable is not Game.scriptable}  # only these need starting
    kept = [instance for instance in instances if instance.game not in picky or task.start(instance, 0).scriptable]
    if {instance.game for instance in kept} != set(task.settings):
        raise UserError(
            "The scripted teacher needs words with associations, and no training word has any. "
            "Write them as `word: association, association`, or set data.teacher to a model."
        )
    if len(kept) < len(instances):
        log.warning("The scripted teacher can play %d of the %d training instances.", len(kept), len(instances))
    return kept


def _find_teacher(config: Config, task: Task, auto_teacher: Source | None) -> str | Model | None:
    name = config.data.teacher
    if name.casefold() in ("auto", DEFAULT_SCRIPT) and not any(game.scripts for game in task.games):
        return None
    if name.casefold() == "auto":
        return auto_teacher or DEFAULT_SCRIPT
    script = find_script(task.games, name)
    if script and (script == name or not Path(name).is_dir()):  # in another letter case, a model's folder comes first
        scripted_players(task, [script])
        return script
    scripts = ", ".join([DEFAULT_SCRIPT, *(script for game in task.games for script in game.scripts)])
    return _find_model(name, f"data.teacher (a model, {ENDPOINT}NAME@URL, or one of {scripts})", config)


def _find_model(name: str, key: str, config: Config) -> Model:
    try:
        if name.startswith(ENDPOINT):
            return Endpoint.parse(name)
        if name.startswith(LANGCHAIN):
            return LangChainPlayer.load(name, config.endpoint.concurrency)
        source = find_source(name)
        if source.name == TINY and not source.location:
            raise UserError("tiny is made from this data. Give the folder of one that exists.")
        check_access(source)
    except UserError as error:
        raise UserError(f"{key}: {error}") from error
    return source
