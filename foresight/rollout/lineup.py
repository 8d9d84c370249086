"""Lists of matches. For RL, the line-up says which roles learn and who takes the other seats, offline and online."""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from foresight.config.settings import ByGame, PlaySettings, for_game
from foresight.episode import Episode, Instance
from foresight.errors import UserError, suggest
from foresight.games import Task
from foresight.rollout.play import Match
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import ScriptedPlayer, is_users_player, script_name
from foresight.seeds import derive_seed

LEARNER = "policy"
FROZEN = "frozen"  # a version of the policy that does not learn
EXPLOITER, TARGET = "exploiter", "target"  # a best response, and whom it is a response to
ALL_ROLES, LEAGUE = "all", "league"
_COMPANY = {LEARNER: "in self-play", FROZEN: "beside a frozen copy of the policy", LEAGUE: "in the league"}


def draw(task: Task, instances: Sequence[Instance], count: int, rng: Random) -> list[Instance]:
    """Draws from the task's games in turn. A game's instances repeat only once all have been used."""
    pools = [[instance for instance in instances if instance.game == game.name] for game in task.games]
    cycles = [itertools.cycle(rng.sample(pool, len(pool))) for pool in pools]
    return [next(cycles[i % len(cycles)]) for i in range(count)]


def teaching_matches(task: Task, instances: list[Instance], count: int, teacher: ByGame[str], seed: int) -> list[Match]:
    """Lists games in which the teacher has every seat."""
    matches = []
    for i, instance in enumerate(draw(task, instances, count, Random(derive_seed(seed, "teach")))):
        seating = dict.fromkeys(task.all_roles(instance.game), for_game(teacher, instance.game))
        matches.append(Match(f"sft-{i}", instance, derive_seed(seed, "teach", i), seating))
    return matches


def forks(episode: Episode) -> dict[int, list[int]]:
    """How many turns are kept at each fork, with the turns that it comes before. Simultaneous turns share one."""
    found: dict[int, list[int]] = {}
    fork = 0
    for i, turn in enumerate(episode.turns):
        first = episode.turns[fork]
        if not (turn.simultaneous and first.simultaneous and turn.round == first.round):
            fork = i
        found.setdefault(fork, []).append(i)
    return found


def branch_matches(episodes: Iterable[Episode], count: int) -> list[Match]:
    """`count` for each fork of each episode, in that order, with the same players in the same seats."""
    matches = []
    for episode in episodes:
        seating = {seat.role: seat.player for seat in episode.seats}
        for fork in forks(episode):
            match = Match("", episode.instance, episode.seed, seating, opening=episode.turns[:fork], branches=True)
            matches += [replace(match, id=f"{episode.id}@{fork}.{n}") for n in range(count)]
    return matches


def sibling_matches(episodes: Iterable[Episode], count: int) -> list[Match]:
    """`count` for each fork at which the learner speaks. What was said before it is not trained on again."""
    matches = []
    for episode in episodes:
        seating = {seat.role: seat.player for seat in episode.seats}
        context = [turn.model_copy(update={"context_only": True}) for turn in episode.turns]
        for fork, indices in forks(episode).items():
            match = Match("", episode.instance, episode.seed, seating, LEARNER, context[:fork])
            if any(seating.get(episode.turns[index].role) == LEARNER for index in indices):
                matches += [replace(match, id=f"{episode.id}+{fork}.{n}") for n in range(count)]
    return matches


@dataclass(frozen=True)
class Lineup:
    """What the `play` settings, the current level and the league's opponents come to for each game of a task."""

    task: Task
    settings: PlaySettings
    level: int = 0
    opponents: Mapping[str, float] = field(default_factory=dict)  # each one's share of the instances

    def check(self) -> None:
        """Refuses a role that no game has, and a script that one of the games lacks."""
        known = [role for game in self.task.settings for role in self.task.all_roles(game)]
        for level in (ALL_ROLES, *self.settings.levels):
            for role in sorted(self._named_roles(level) - set(map(str.casefold, known))):
                setting = "play.roles" if level == ALL_ROLES else "play.levels"
                raise UserError(f"{setting}: {self.task.name} has no role {role!r}. {suggest(role, known)}")
        for game in (game for game in self.task.games if game.scripts):
            for name in for_game(self.settings.scripts, game.name):
                script_name(game, name)

    @property
    def script_names(self) -> list[str]:
        """Names the scripted partners."""
        return [name for game in self.task.settings for name in for_game(self.settings.scripts, game)]

    def scripts(self) -> dict[str, Player]:
        """Returns the scripted partners by name."""
        return {name: ScriptedPlayer(name) for name in self.script_names}

    def matches(self, instances: Sequence[Instance], games: int, seed: int, iteration: int) -> list[Match]:
        """Lists one iteration's or step's games. The plays of an instance share their prompts and seating.

        The learner has every trained role, and the frozen partner the others. Beside any other partner, the learner
        has just one of its roles.
        """
        rng, plays, matches = Random(derive_seed(seed, "play", iteration)), self.settings.plays, []
        for group, instance in enumerate(draw(self.task, instances, -(-games // plays), rng)):
            game_seed, game = derive_seed(seed, "play", iteration, group), instance.game
            other, trained = self._draw_partner(game, rng), self._trained_roles(game)
            is_script = other in for_game(self.settings.scripts, game) and not is_users_player(other)
            if is_script and not self.task.start(instance, game_seed).scriptable:
                other = LEARNER
            if other != LEARNER and trained:
                trained = [rng.choice(trained)]
            partner = FROZEN if other == LEARNER else other
            seating = {role: LEARNER if role in trained else partner for role in self.task.roles(game)}
            matches += [Match(f"{iteration}-{group}-{n}", instance, game_seed, seating, LEARNER) for n in range(plays)]
        return matches[:games]

    def in_words(self) -> str:
        """Says who learns beside whom, level by level."""
        levels = [replace(self, level=n) for n in range(len(self.settings.levels) or 1)]
        told = {game: "; then ".join(level._company(game) for level in levels) for game in self.task.settings}
        return " ".join(f"In {game}, {company}." for game, company in told.items())

    def _company(self, game: str) -> str:
        trained, shares = self._trained_roles(game), self._shares(game)
        usual = LEARNER if len(trained) == len(self.task.roles(game)) else FROZEN
        shares[usual] = shares.get(usual, 0) + 1 - sum(shares.values())
        others = [f"{_COMPANY.get(k, f'beside the script `{k}`')} ({v:.0%})" for k, v in shares.items() if v > 1e-9]
        who = "every seat" if usual == LEARNER else f"only the {' and '.join(trained)}"
        return f"{who} learns, {' and '.join(others)}".replace(" (100%)", "")

    def _draw_partner(self, game: str, rng: Random) -> str:
        shares = self._shares(game)
        return [*shares, LEARNER][bisect.bisect(list(itertools.accumulate(shares.values())), rng.random())]

    def _shares(self, game: str) -> dict[str, float]:
        scripts, scripted = for_game(self.settings.scripts, game), for_game(self.settings.scripted_share, game)
        shares = dict.fromkeys(scripts, scripted / len(scripts)) | dict(self.opponents)
        shares[FROZEN] = for_game(self.settings.frozen_share, game) * (1 - sum(shares.values()))
        return shares

    def _trained_roles(self, game: str) -> list[str]:
        """A game in which none of the named roles is open trains all its roles."""
        named = self._named_roles(self.settings.levels[self.level] if self.settings.levels else ALL_ROLES)
        return [role for role in self.task.roles(game) if role.casefold() in named] or list(self.task.roles(game))

    def _named_roles(self, level: str) -> set[str]:
        roles = self.settings.roles if level.strip().casefold() == ALL_ROLES else level.split("+")
        return {role.strip().casefold() for role in roles}


def level_at(settings: PlaySettings, spent: int, budget: int) -> int:
    """Returns the level, counted from 0, of a run that has spent this much of its budget."""
    return spent * len(settings.levels) // budget
