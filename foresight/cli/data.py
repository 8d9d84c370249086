"""The commands that need no model."""

import functools
import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

from foresight.bridges import export as formats
from foresight.bridges.imports import judge_episode, judge_game, read_our_episode, read_user_records
from foresight.bridges.selection import Filters, stage_settings, stated_settings
from foresight.cli.choices import choices_from, task_from
from foresight.cli.stages import deliver
from foresight.episode import Episode
from foresight.games import Task
from foresight.games.gamabench.params import TableSettings
from foresight.games.gamabench.saved import score_saved
from foresight.io import Record, dataset_files
from foresight.planning.execution import Plan
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET
from foresight.runtime import log
from foresight.stages.data import place_data


def data(args: Namespace) -> None:
    """Runs `data`, which makes the splits and the SFT dialogues."""
    resolved = choices_from(args).layered()
    stage = place_data(resolved.config, resolved.task, args.out)
    deliver(args, lambda: Plan(stage, [stage], resolved.config, sources=resolved.sources))


def export(args: Namespace) -> None:
    """Runs `export`, which writes episodes in another tool's format."""
    filters = Filters(args.min_reward, args.max_reward, args.role, args.outcome, args.player)
    print(formats.export(args.episodes, args.to, args.format, filters))


def judge(args: Namespace) -> None:
    """Runs `judge`, which prints our rules' verdict on each saved game."""
    task = task_from(args)
    for file in dataset_files(args.file):
        for verdict in _verdicts(file, task, args):
            print(json.dumps(verdict))


def _verdicts(file: Path, task: Task, args: Namespace) -> Iterator[Record]:
    table = next((section for section in task.settings.values() if isinstance(section, TableSettings)), None)
    task_of, changed = _played_tasks(file, task, args), 0
    for place, record in read_user_records(file):
        if "turns" in record:
            stored = read_our_episode(record, task, "judged", place)
            episode = judge_episode(stored, task_of(stored), place)
            changed += _verdict(episode) != _verdict(stored)
            yield _verdict(episode)
        elif table and "history" not in record:
            yield {"score": score_saved(record, table, place)}
        else:
            yield _verdict(judge_game(record, task, "judged", place))
    if changed:
        advice = "If they were played under other settings, give those with --set, or keep their manifest beside them."
        log.warning("%s: %d episodes are judged otherwise than they were stored. %s", file, changed, advice)


def _played_tasks(file: Path, task: Task, args: Namespace) -> Callable[[Episode], Task]:
    """Returns what gives an episode of the file its task: as it was played, but for what the flags say."""
    sections = {game.section for game in task.games}
    choices = Choices(args.task, preset=NO_PRESET, file=args.config, assignments=args.set)

    @functools.cache
    def resolve(*stated: tuple[str, object]) -> Task:
        played = {key: value for key, value in stage_settings(file).items() if key.split(".")[0] in sections}
        return choices.with_defaults(played | dict(stated), f"the manifest of {file}").resolve()[1]

    return lambda episode: resolve(*stated_settings(episode).items())


def _verdict(episode: Episode) -> Record:
    rewards = {seat.role: float(episode.reward(seat.role)) for seat in episode.seats}
    score = {} if episode.table_score is None else {"score": episode.table_score}
    return {"outcome": episode.outcome, "messages": len(episode.turns), "rewards": rewards, **score}
