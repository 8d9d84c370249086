"""The data stage: instances for each split, and dialogues to imitate."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from foresight.bridges.imports import ROW, read_episodes
from foresight.config.schema import Config
from foresight.episode import ONGOING, REWARDED, Episode, Instance
from foresight.errors import UserError
from foresight.games import GAMES, SPLITS, Game, Task
from foresight.games.external.remote import RemoteGame
from foresight.io import chunks, read_models, write_models
from foresight.models.source import Source, model_inputs
from foresight.rollout.conduct import conduct, in_words, refuse_unusable
from foresight.rollout.lineup import teaching_matches
from foresight.rollout.play import Match, OnEnd, play
from foresight.rollout.players.base import Player, Players
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.rollout.players.find import PlayerSource, find_player, model_player
from foresight.rollout.players.lookahead import LOOKAHEAD, SUFFIX
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, script_name
from foresight.rollout.record import Play, part_for, record
from foresight.rollout.replay import reword
from foresight.runtime import log, spread, usable_cores
from foresight.seeds import derive_seed
from foresight.stages.common.inputs import game_code, game_files, game_settings, numbered
from foresight.workflow.placement import digest, hashed_folders, place
from foresight.workflow.stage import Stage

DIALOGUES = "sft.jsonl"
_REMEDY = "Set data.teacher to a script or a stronger model. `foresight check TASK --model PLAYER` tries one."
_SCRIPTED_PART = 1000  # games for each core between two saves
_CODE_AND_SEARCH = ("source of ", "look-ahead of ")  # inputs of an author that are no model's files
_READ_BY = {"endpoint": ("chat.reply_tokens", "endpoint.reply_tokens"), "model": ("chat",)}  # by kind of author


def read_instances(data: Path, *splits: str) -> list[Instance]:
    """Reads the instances of these splits from a data stage's folder."""
    return [instance for split in splits for instance in read_models(Instance, data / f"{split}.jsonl")]


def usable_imports(paths: Sequence[Path], task: Task, data: Path) -> Iterator[Episode]:
    """Yields the user's games and rows, less those that are unfinished or would leak a held-out instance."""
    held_out = {(instance.game, instance.key) for instance in read_instances(data, "validation", "test")}
    left_out: Counter[str] = Counter()
    for _, episode in read_episodes(paths, task):
        instance = episode.instance
        if instance.game == ROW and instance.data:  # it says which game it is from
            instance = Instance(**instance.data, data={})
        rules = task.rules.get(instance.game) or GAMES.get(instance.game)
        if episode.outcome == ONGOING:
            left_out["are unfinished by our rules"] += 1
        elif (instance.game, instance.key) in held_out or (rules and rules.is_held_out(instance)):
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
        is_punished = episode.outcome == REWARDED and any(payoff.reward < 0 for payoff in episode.payoffs)
        if task.game_of(episode).is_sound(episode.outcome) and not is_punished:
            kept.append(episode)
    if not kept:
        raise UserError(f"None of the {total} dialogues is fit to imitate. Choose a better data.teacher.")
    if len(kept) < total:
        log.info("%d of %d dialogues end badly, as in a forfeit, and are not imitated.", total - len(kept), total)
    return kept


def place_data(config: Config, task: Task, out: Path, auto_teacher: Source | None = None) -> "DataStage":
    """Plans the data in a folder that is named by a hash, so that models and presets share it or sit side by side."""
    home = out / "data" / task.folder
    planned = DataStage(config, task, home, auto_teacher)
    stage = place(planned.moved_to, [*hashed_folders(home, "", 8), home / digest(planned)[:8]])
    if stage.state != "done":
        stage.check()
    return stage


class DataStage(Stage):
    """Writes the instances of each split, and the dialogues in `sft.jsonl`."""

    name = "data"

    def __init__(self, config: Config, task: Task, folder: Path, auto_teacher: Source | None = None) -> None:
        self.config, self.task = config, task
        is_taught = config.data.dialogues or config.data.files  # if not, it has only instances, as evaluation needs
        self.teachers = _find_teachers(config, task, auto_teacher) if is_taught else {}
        self.reworder = _find_model(config.data.reworder, "data.reworder", config) if config.data.reworder else None
        settings = config.pick("seed", "data") | game_settings(config, task)
        self.files = game_files(task) | numbered("data file", config.data.files)
        by_game = isinstance(config.data.teacher, dict)
        authors = {f"teacher of {game}" if by_game else "teacher": one for game, one in self.teachers.items()}
        self.authors = authors | ({"reworder": self.reworder} if self.reworder else {})
        for name, author in self.authors.items():
            settings |= config.pick(*_READ_BY.get(author.kind, ()))
            self.files |= model_inputs(author.model, name) if author.model else {}
            self.files |= {key: digest for key, digest in author.inputs.items() if key.startswith(_CODE_AND_SEARCH)}
        names = {game: _as_setting(one) for game, one in self.teachers.items()}
        settings["data.teacher"] = next(iter(names.values()), None)
        settings |= {"data.teacher": dict.fromkeys(task.settings, "auto") | names} if by_game else {}
        settings |= {"data.reworder": self.reworder.name} if self.reworder and not self.reworder.model else {}
        super().__init__(folder, settings, self.files | game_code(task))

    def moved_to(self, folder: Path) -> "DataStage":
        """Returns the same stage in another folder."""
        moved = copy.copy(self)
        moved.folder = folder
        return moved

    @property
    def has_dialogues(self) -> bool:
        """Whether there is anything for SFT to imitate."""
        return bool(self.teachers or self.config.data.files)

    @property
    def plays(self) -> bool:
        return any(author.model for author in self.authors.values())

    def check(self) -> None:
        """Refuses, before any work, settings and files from which no data could be made."""
        for author in self.authors.values():
            author.check()
        check_files(self.config.data.files, self.task)
        for split in SPLITS:
            self.instances(split, 1)

    def make(self, folder: Path, work: Path) -> None:
        settings = self.config.data
        for split in SPLITS:
            instances = self.instances(split)
            write_models(folder / f"{split}.jsonl", instances)
            log.info("%s: %d instances.", split, len(instances))
        if not self.has_dialogues:
            return
        train, imports = read_instances(folder, "train"), partial(usable_imports, settings.files, self.task, folder)
        if settings.files and next(imports(), None) is None:
            raise UserError("Every row is left out, so nothing in data.files is left to imitate.")
        taught = self._teach(train, work) if self.teachers and settings.dialogues else []
        write_models(folder / DIALOGUES, itertools.chain(taught, imports()))
        log.info("%s", in_words(conduct(read_models(Episode, folder / DIALOGUES))))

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

    def _teach(self, instances: list[Instance], work: Path) -> Iterable[Episode]:
        config, task, parallel = self.config, self.task.only(self.teachers), self.config.runtime.parallel_games
        scripted = [game for game, teacher in self.teachers.items() if teacher.kind == "script"]
        instances = _scriptable(task, scripted, [instance for instance in instances if instance.game in task.settings])
        sources = {teacher.name: teacher for teacher in self.teachers.values()}
        teachers = {name: source.load(config.data.temperature) for name, source in sources.items()}
        reworder = self.reworder.load(config.data.temperature) if self.reworder else None
        if self.plays:
            from foresight.rollout.engines.choose import games_at_once  # and with it torch

            parallel = games_at_once(config.runtime)

        teach: Play = partial(_play_as_text, task, teachers, parallel)
        part_size = part_for(teachers, parallel)
        if len(scripted) == len(self.teachers) and _runs_here(task):
            teach, part_size = partial(_on_all_cores, teach), _SCRIPTED_PART * usable_cores()
        names = {game: teacher.name for game, teacher in self.teachers.items()}
        matches = teaching_matches(task, instances, config.data.dialogues, names, config.seed)
        vet = partial(refuse_unusable, lambda episode: not task.game_of(episode).is_sound(episode.outcome), _REMEDY)
        if reworder is None:
            return record(matches, teach, part_size, work, vet)
        drafts = {episode.id: episode for episode in record(matches, teach, part_size, work / "drafts", vet)}
        return record(matches, partial(_reword_drafts, task, drafts, reworder, parallel), 4 * parallel, work)


def _as_setting(teacher: PlayerSource) -> str:
    """Names a teacher as `data.teacher` would, but without a local path or an address."""
    plain = teacher.name.removesuffix(SUFFIX)
    return LOOKAHEAD * (plain != teacher.name) + (teacher.model.identity if teacher.model else plain)


def _play_as_text(
    task: Task, teachers: Players, parallel: int, matches: Sequence[Match], on_end: OnEnd | None = None
) -> list[Episode]:
    """A student has its own tokenizer, so only the text is kept."""
    ended = on_end and (lambda episode: on_end(episode.as_text()))
    return [episode.as_text() for episode in play(task, matches, teachers, parallel, on_end=ended)]


def _on_all_cores(teach: Callable[..., list[Episode]], matches: Sequence[Match], on_end: OnEnd) -> list[Episode]:
    """Scripted games cost too little to be worth rescuing one by one, so `on_end` is not called."""
    return spread(teach, matches)


def _runs_here(task: Task) -> bool:
    return not any(issubclass(game, RemoteGame) for game in task.games)


def _reword_drafts(
    task: Task, drafts: Mapping[str, Episode], reworder: Player, parallel: int, matches: Sequence[Match], on_end: OnEnd
) -> list[Episode]:
    episodes = []
    for batch in chunks((drafts[match.id] for match in matches), parallel):
        for episode in reword(task, batch, reworder):
            on_end(episode)
            episodes.append(episode)
    return episodes


def _scriptable(task: Task, scripted: Sequence[str], instances: list[Instance]) -> list[Instance]:
    picky = {game for game in scripted if task.rules[game].scriptable is not Game.scriptable}  # others always can
    kept = [instance for instance in instances if instance.game not in picky or task.start(instance, 0).scriptable]
    if {instance.game for instance in kept} != set(task.settings):
        raise UserError(
            "The scripted teacher needs words with associations, and no training word has any. "
            "Write them as `word: association, association`, or set data.teacher to a model."
        )
    if len(kept) < len(instances):
        log.warning("The scripted teacher can play %d of the %d training instances.", len(kept), len(instances))
    return kept


def _find_teachers(config: Config, task: Task, auto_teacher: Source | None) -> dict[str, PlayerSource]:
    """Returns the teacher of each game that has one. A script teaches only the games that have scripts."""
    given = config.data.teacher
    groups = [(task.only([game]), name) for game, name in given.items()] if isinstance(given, dict) else [(task, given)]
    teachers = {}
    for games, name in groups:
        if name.casefold() in ("auto", DEFAULT_SCRIPT) and not any(game.scripts for game in games.games):
            continue
        scripts = ", ".join([DEFAULT_SCRIPT, *(script for game in games.games for script in game.scripts)])
        key = f"data.teacher (a model, {ENDPOINT}NAME@URL, or one of {scripts})"
        if name.casefold() == "auto" and auto_teacher:
            teacher = model_player(auto_teacher, config)
        else:
            teacher = _find_model(DEFAULT_SCRIPT if name.casefold() == "auto" else name, key, config, games)
        for game in games.games:
            if teacher.kind != "script" or (game.scripts and script_name(game, teacher.name.removesuffix(SUFFIX))):
                teachers[game.name] = teacher
    return {game: teachers[game] for game in task.settings if game in teachers}


def _find_model(name: str, key: str, config: Config, task: Task | None = None) -> PlayerSource:
    """Without a task, there are no scripts to choose from."""
    try:
        author = find_player(name, task or Task({}), config)
    except UserError as error:
        raise UserError(f"{key}: {error}") from error
    if author.kind == "human":
        raise UserError(f"{key}: a person cannot write the dialogues. Give your own games in data.files.")
    return author
