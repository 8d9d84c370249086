"""Rules, prompts and judges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from foresight.episode import Episode, Instance
from foresight.errors import UserError, suggest
from foresight.games.base import FORFEIT, SPLITS, FixedPlayer, Game, Script, Secret, UnusableReply, relayed
from foresight.games.chameleon import Chameleon
from foresight.games.gamabench import BENCH_GAMES, GAMABENCH
from foresight.games.matrix import MATRIX_GAMES
from foresight.games.negotiation import Negotiation
from foresight.games.rsa import Rsa
from foresight.games.split import TrustAndSplit
from foresight.games.taboo.game import Taboo
from foresight.io import Section
from foresight.io import slug

BUILT_IN: list[type[Game[Any]]] = [Rsa, Taboo, Chameleon, Negotiation, TrustAndSplit, *MATRIX_GAMES, *BENCH_GAMES]
GAMES = {game.name: game for game in BUILT_IN}
"""The built-in games, by name. A task carries the classes of any others."""


@dataclass(frozen=True)
class Task:
    """One or more games, each by name with its settings."""

    settings: Mapping[str, Section]
    seats: Mapping[str, FixedPlayer] = field(default_factory=dict, kw_only=True)  # by role, as the user gave them away
    rules: Mapping[str, type[Game[Any]]] = field(default_factory=GAMES.copy, kw_only=True)  # by name

    @property
    def games(self) -> list[type[Game[Any]]]:
        """Lists the classes of the games."""
        return [self.rules[name] for name in self.settings]

    @property
    def name(self) -> str:
        """Returns the name as a user would write it, such as `RSA+WordTaboo`."""
        return "+".join(self.settings).replace("+".join(game.name for game in BENCH_GAMES), GAMABENCH)

    @property
    def folder(self) -> str:
        """Returns the name of the task's folder in a run."""
        return slug(self.name).lower()

    def only(self, games: Iterable[str]) -> "Task":
        """Returns the task of some of these games, with every seat open."""
        return Task({game: self.settings[game] for game in games}, rules=self.rules)

    def game_of(self, episode: Episode) -> type[Game[Any]]:
        """Returns the class of an episode's game, or `Game` itself for a training row, which has none."""
        return self.rules.get(episode.instance.game, Game)

    def all_roles(self, game: str) -> tuple[str, ...]:
        """Lists a game's roles, those of fixed players too."""
        return self.rules[game].roles_for(self.settings[game])

    @property
    def every_role(self) -> list[str]:
        """Lists the roles that play in any of the games."""
        seated = (role for g in self.games for role in self.all_roles(g.name) if role not in g.officials)
        return list(dict.fromkeys(seated))

    def fixed_players(self, game: str) -> dict[str, FixedPlayer]:
        """Returns the players to whom the game or the user has given seats, by role."""
        given = {role: player for role, player in self.seats.items() if role in self.all_roles(game)}
        return {**self.rules[game].fixed_players_for(self.settings[game]), **given}

    def roles(self, game: str) -> tuple[str, ...]:
        """Lists the roles that are open to MODEL and to whoever it is matched with."""
        taken = self.fixed_players(game)
        return tuple(role for role in self.all_roles(game) if role not in taken)

    def start(self, instance: Instance, seed: int) -> Game[Any]:
        """Sets up one play of an instance."""
        return self.rules[instance.game](instance.data, self.settings[instance.game], seed)

    def with_seats(self, assignments: Sequence[str]) -> "Task":
        """Gives seats away, each written as `ROLE=PLAYER`."""
        known, seats = {role.casefold(): role for game in self.settings for role in self.all_roles(game)}, {}
        for assignment in assignments:
            role, _, player = (part.strip() for part in assignment.partition("="))
            if not player:
                raise UserError(f"A seat is given as ROLE=PLAYER, as in defender=human; got {assignment!r}.")
            if role.casefold() not in known:
                raise UserError(f"{self.name} has no role {role!r}. {suggest(role, known.values())}")
            seats[known[role.casefold()]] = FixedPlayer(player)
        return replace(self, seats=seats)

    def check_open(self) -> None:
        """Refuses a task in which a game has no seat for MODEL."""
        for game in self.settings:
            if not self.roles(game):
                raise UserError(f"{game} has no seat for MODEL: other players have them all. Only `episodes` can run.")

    def check_trainable(self) -> None:
        """Refuses a task on which nothing could be reinforced."""
        self.check_open()
        for game in self.games:
            if game.reward_range is None:
                raise UserError(
                    f"{game.name} has no rewards, so there is nothing to reinforce. Give it a moderator who scores: "
                    "in the arena file, add `scoring: <what to look for>` under `moderator`. See docs/arenas.md."
                )
