"""Cross-play, or a tournament: each checkpoint and each guest plays held-out games with every other."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation import panel
from foresight.evaluation.panel import Showing, ratings, showings
from foresight.io import Record, read_models, slug, write_json, write_models
from foresight.records.manifest import RESULTS
from foresight.rollout.players.find import PlayerSource
from foresight.rollout.players.lookahead import SUFFIX
from foresight.rollout.players.scripted import script_name
from foresight.runtime import short_name
from foresight.stages.common.model_stage import HeldOutStage
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import find_seated, load_fixed_players
from foresight.stages.data import read_instances
from foresight.stages.episodes import EPISODES

Entrants = Mapping[str, PlannedCheckpoint | PlayerSource]  # by the names that their results go by


class CrossPlayStage(HeldOutStage):
    """Two entrants, or one twice, play held-out games in each role."""

    name = "cross-play"

    def __init__(self, run: Run, pair: Entrants) -> None:
        checkpoints = {name: one for name, one in pair.items() if isinstance(one, PlannedCheckpoint)}
        self.guests = {name: one for name, one in pair.items() if isinstance(one, PlayerSource)}
        files = {f"{name}'s {part}": path for name, one in self.guests.items() for part, path in one.inputs.items()}
        self.pair, self.measured = [*checkpoints, *self.guests], [*checkpoints, *self.guests, *files]
        paid = any(guest.kind == "endpoint" for guest in self.guests.values())
        names = [*checkpoints, *map(slug, self.guests)]
        folder = run.folder / self.name / names[0] / names[-1]
        super().__init__(run, folder, ["eval.cross_games", *["endpoint.reply_tokens"] * paid], checkpoints, files)

    def make(self, folder: Path, work: Path) -> None:
        run, settings = self.run, self.config.eval
        instances = read_instances(run.data.folder, settings.split)
        boards = panel.held_out_games(self.task, instances, settings.cross_games, self.config.seed)
        matches = panel.cross_matches(self.task, boards, self.pair[0], self.pair[-1])
        if any(guest.kind == "script" for guest in self.guests.values()):
            matches = [match for match in matches if self.task.start(match.instance, match.seed).scriptable]
        players = load_fixed_players(run, settings.temperature)
        players |= {name: run.player(name, one, settings.temperature) for name, one in self.checkpoints.items()}
        players |= {name: guest.load(settings.temperature) for name, guest in self.guests.items()}
        write_models(folder / EPISODES, run.play(matches, players, work))
        write_json(folder / RESULTS, panel.cross_table(self.showings(folder)))

    def showings(self, folder: Path) -> list[Showing]:
        """Returns how each of the two did in each game, once they have been played."""
        return list(showings(self.task, read_models(Episode, folder / EPISODES), self.pair))


def guests_of(run: Run, players: Sequence[str], taken: Collection[str]) -> dict[str, PlayerSource]:
    """Finds the players that are to meet the checkpoints, whose names are `taken`."""
    if players and not _has_cross_play(run):
        raise UserError("--player needs two open seats in every game, and an eval.cross_games above 0.")
    guests: dict[str, PlayerSource] = {}
    for spec in players:
        guest = find_seated(spec, run.task, run.config, run)
        name = short_name(guest.name) if guest.kind == "function" else guest.name
        if guest.kind == "human":
            raise UserError("A person cannot enter a tournament. `foresight play` gives you a seat.")
        for game in run.task.games if guest.kind == "script" else ():
            script_name(game, name.removesuffix(SUFFIX))  # which refuses a script that one of the games lacks
        if slug(name) in map(slug, [*taken, *guests]):
            raise UserError(f"Two players go by the name {name}. Leave one out, or rename it.")
        guests[name] = guest
    return guests


def _has_cross_play(run: Run) -> bool:
    return bool(run.config.eval.cross_games) and all(len(run.task.roles(game)) > 1 for game in run.task.settings)


def cross_stages(run: Run, checkpoints: Entrants, guests: Entrants) -> list[CrossPlayStage]:
    """Plans a stage for each pair, if there are several entrants and seats for them."""
    entrants = {**checkpoints, **guests}
    if len(entrants) < 2 or not _has_cross_play(run):
        return []
    pairs = itertools.combinations_with_replacement(entrants, 2)
    return [CrossPlayStage(run, {name: entrants[name] for name in sorted(pair)}) for pair in pairs]


def cross_results(run: Run, stages: Sequence[CrossPlayStage]) -> list[Record]:
    """Returns the table of all pairs, and the ratings."""
    shown = [showing for stage in stages for showing in stage.showings(stage.folder)]
    return panel.cross_table(shown) + ratings(shown, run.config.seed)
