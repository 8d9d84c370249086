"""The cross-play stages: one for each pair of players, so that a new checkpoint repeats no games."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from foresight.episode import Episode
from foresight.evaluation.crossplay import cross_matches, cross_table, ratings, showings
from foresight.evaluation.panel import held_out_games
from foresight.io import read_models
from foresight.io.files import Record, write_json, write_models
from foresight.stages.base import RESULTS, Stage
from foresight.stages.data import read_instances
from foresight.stages.evaluation import held_out_inputs
from foresight.stages.run import Checkpoint, Run
from foresight.stages.seating import load_fixed_players, table_settings
from foresight.stages.selfplay import EPISODES

CROSS_PLAY_FOLDER = "cross-play"


def cross_stages(run: Run, checkpoints: Mapping[str, Checkpoint]) -> list[Stage]:
    seats = min(len(run.task.roles(game)) for game in run.task.settings)
    if len(checkpoints) < 2 or seats < 2 or not run.config.eval.cross_games:
        return []
    pairs = itertools.combinations_with_replacement(checkpoints, 2)
    return [_pair_stage(run, {name: checkpoints[name] for name in sorted(pair)}) for pair in pairs]


def _pair_stage(run: Run, pair: dict[str, Checkpoint]) -> Stage:
    config, settings, names = run.config, run.config.eval, list(pair)

    def play_pair(folder: Path, work: Path) -> None:
        instances = read_instances(run.data.folder, settings.split)
        boards = held_out_games(run.task, instances, settings.cross_games, config.seed)
        players = load_fixed_players(run, settings.temperature)
        players |= {name: run.player(name, checkpoint, settings.temperature) for name, checkpoint in pair.items()}
        write_models(folder / EPISODES, run.play(cross_matches(run.task, boards, names[0], names[-1]), players, work))
        write_json(folder / RESULTS, cross_table(list(showings(run.task, read_models(Episode, folder / EPISODES)))))

    read = config.pick("eval.cross_games", "eval.split", "eval.temperature", "chat") | table_settings(run)
    folder = run.folder / CROSS_PLAY_FOLDER / names[0] / names[-1]
    return run.stage("cross-play", folder, read, play_pair, pair, held_out_inputs(run))


def cross_results(run: Run, stages: Sequence[Stage]) -> list[Record]:
    shown = [one for stage in stages for one in showings(run.task, read_models(Episode, stage.folder / EPISODES))]
    return cross_table(shown) + ratings(shown, run.config.seed)
