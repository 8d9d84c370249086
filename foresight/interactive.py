"""A person's games against a checkpoint."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from foresight.episode import GAMES_FOLDER, Episode, Turn
from foresight.errors import UserError, suggest
from foresight.games import Task
from foresight.io import write_models
from foresight.records.manifest import PLAY_FOLDER
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.lookahead import LOOKAHEAD
from foresight.rollout.players.scripted import HUMAN
from foresight.stages.common.checkpoints import as_trained, checkpoint_folder, find_playable, latest_checkpoint
from foresight.stages.common.run import Run
from foresight.stages.common.seating import load_fixed_players


@dataclass(frozen=True)
class HumanGames:
    """Deals and plays games between a person and a checkpoint, and saves them."""

    task: Task
    opponent: str
    players: Mapping[str, Player]
    folder: Path
    rng: Random

    @classmethod
    def open(cls, run: Run, checkpoint: str | None, seed: int | None) -> "HumanGames":
        """Loads the checkpoint, by default the newest."""
        run.task.check_open()
        checkpoint = checkpoint or latest_checkpoint(run)
        run = as_trained(run, checkpoint_folder(run, checkpoint.removeprefix(LOOKAHEAD)))
        opponent, temperature = find_playable(run, checkpoint).source, run.config.eval.temperature
        players = load_fixed_players(run, temperature) | {opponent.name: opponent.load(temperature)}
        return cls(run.task, opponent.name, players, run.folder / PLAY_FOLDER, Random(seed))

    def deal(self, role: str | None) -> Match:
        """Draws a validation instance, which the checkpoint was not trained on and the test games do not have."""
        seats = [(game, seat) for game in self.task.settings for seat in self.task.roles(game)]
        wanted = [(game, seat) for game, seat in seats if role is None or seat.casefold() == role.strip().casefold()]
        if not wanted:
            raise UserError(f"{self.task.name} has no open role {role!r}. {suggest(str(role), open_roles(self.task))}")
        game, role = self.rng.choice(wanted)
        rng = Random(self.rng.random())
        instances = self.task.rules[game].instances(self.task.settings[game], "validation", 1, rng)
        if not instances:
            raise UserError(f"{game} has no instance for the validation split.")
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        seating = dict.fromkeys(self.task.roles(game), self.opponent) | {role: HUMAN}
        return Match(name, instances[0], self.rng.getrandbits(48), seating, self.opponent)

    def play(self, match: Match, person: Player, on_turn: Callable[[Match, Turn], None] | None = None) -> Episode:
        """Plays the match, and saves it once it has ended."""
        (episode,) = play(self.task, [match], {**self.players, HUMAN: person}, on_turn=on_turn)
        write_models(self.folder / GAMES_FOLDER / f"{episode.id}.jsonl", [episode])
        return episode

    def abandon(self, match: Match) -> None:
        """Lets the other players forget a match that will not be finished."""
        for player in self.players.values():
            for role in self.task.all_roles(match.instance.game):
                player.leave(f"{match.id}/{role}")


def open_roles(task: Task) -> Sequence[str]:
    """Lists the roles that a person can take."""
    return list(dict.fromkeys(role for game in task.settings for role in task.roles(game)))


def persons_role(match: Match) -> str:
    """Returns the role that the person has in a match."""
    return next(role for role, player in match.players.items() if player == HUMAN)
