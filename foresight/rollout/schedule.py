"""The names of RL's players, and lists of matches: a teacher's, and play-outs from before each turn."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

from foresight.config.settings import ByGame, for_game
from foresight.episode import Episode, Instance
from foresight.games import Task
from foresight.rollout.play import Match
from foresight.seeds import derive_seed

LEARNER = "policy"
FROZEN = "frozen"  # a version of the policy that does not learn
EXPLOITER, TARGET = "exploiter", "target"  # a best response, and whom it is a response to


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
