"""The commands that need no model."""

import json
from argparse import Namespace

from foresight.bridges import export as formats
from foresight.bridges.imports import judge_game, read_user_records
from foresight.cli.choices import choices_from, task_from
from foresight.cli.stages import deliver
from foresight.games.gamabench.params import TableSettings
from foresight.games.gamabench.saved import score_saved
from foresight.stages.data import DataStage


def data(args: Namespace) -> None:
    config, task = choices_from(args).resolve()
    deliver(args, config, DataStage(config, task, args.out), None)


def export(args: Namespace) -> None:
    print(formats.export(args.episodes, args.to, args.format))


def judge(args: Namespace) -> None:
    task = task_from(args)
    table = next((section for section in task.settings.values() if isinstance(section, TableSettings)), None)
    for place, record in read_user_records(args.file):
        if table and not record.keys() & {"turns", "history"}:
            print(json.dumps({"score": score_saved(record, table, place)}))
            continue
        episode = judge_game(record, task, "judged", place)
        rewards = {seat.role: float(episode.reward(seat.role)) for seat in episode.seats}
        score = {} if episode.table_score is None else {"score": episode.table_score}
        print(json.dumps({"outcome": episode.outcome, "messages": len(episode.turns), "rewards": rewards, **score}))
