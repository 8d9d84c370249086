"""Play games out again from before each of their turns."""

from collections.abc import Iterable
from dataclasses import replace

from foresight.episode import Episode
from foresight.rollout.play import Match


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
