"""The cross-play stages: one for each pair of checkpoints, so that a new checkpoint repeats no games."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from foresight.episode import Episode
from foresight.evaluation.crossplay import Showing, cross_matches, cross_table, ratings, showings
from foresight.evaluation.panel import held_out_games
from foresight.io import Record, read_models, write_json, write_models
from foresight.records.manifest import RESULTS
from foresight.stages.common.model_stage import HeldOutStage
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import load_fixed_players
from foresight.stages.data import read_instances
from foresight.stages.episodes import EPISODES


class CrossPlayStage(HeldOutStage):
    """Two checkpoints, or one twice, play held-out games in each role."""

    name = "cross-play"

    def __init__(self, run: Run, pair: Mapping[str, PlannedCheckpoint]) -> None:
        self.pair, self.measured = pair, list(pair)
        folder = run.folder / self.name / self.measured[0] / self.measured[-1]
        super().__init__(run, folder, ["eval.cross_games"], pair)

    def make(self, folder: Path, work: Path) -> None:
        run, settings, names = self.run, self.config.eval, list(self.pair)
        instances = read_instances(run.data.folder, settings.split)
        boards = held_out_games(self.task, instances, settings.cross_games, self.config.seed)
        ours = {name: run.player(name, checkpoint, settings.temperature) for name, checkpoint in self.pair.items()}
        players = load_fixed_players(run, settings.temperature) | ours
        write_models(folder / EPISODES, run.play(cross_matches(self.task, boards, names[0], names[-1]), players, work))
        write_json(folder / RESULTS, cross_table(self.showings(folder)))

    def showings(self, folder: Path) -> list[Showing]:
        """Returns how each of the two did in each game, once they have been played."""
        return list(showings(self.task, read_models(Episode, folder / EPISODES), self.pair))


def cross_stages(run: Run, checkpoints: Mapping[str, PlannedCheckpoint]) -> list[CrossPlayStage]:
    """Plans a stage for each pair, if there are several checkpoints and seats for them."""
    seats = min(len(run.task.roles(game)) for game in run.task.settings)
    if len(checkpoints) < 2 or seats < 2 or not run.config.eval.cross_games:
        return []
    pairs = itertools.combinations_with_replacement(checkpoints, 2)
    return [CrossPlayStage(run, {name: checkpoints[name] for name in sorted(pair)}) for pair in pairs]


def cross_results(run: Run, stages: Sequence[CrossPlayStage]) -> list[Record]:
    """Returns the table of all pairs, and the ratings."""
    shown = [showing for stage in stages for showing in stage.showings(stage.folder)]
    return cross_table(shown) + ratings(shown, run.config.seed)
