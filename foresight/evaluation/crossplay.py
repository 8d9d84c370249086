"""Every player beside or against every other, and ratings from those games."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from openskill.models import PlackettLuce

from foresight.episode import UNSCORED, Episode, Instance
from foresight.evaluation.panel import seatings
from foresight.evaluation.results import figure
from foresight.games import Task
from foresight.io import Record
from foresight.rollout.play import Match

CROSS_PLAY = "cross-play"


def cross_matches(task: Task, boards: Sequence[tuple[Instance, int]], one: str, other: str) -> list[Match]:
    """Seats each of the two players in each role, on every board."""
    return [
        Match(f"{board}/{role}/{side}", instance, seed, seats)
        for board, (instance, seed) in enumerate(boards)
        for side, pair in enumerate(dict.fromkeys([(one, other), (other, one)]))
        for role, seats in seatings(task, instance.game, *pair).items()
    ]


@dataclass(frozen=True)
class Showing:
    """How one player did in one seat."""

    game: str
    board: str
    key: str
    role: str
    player: str
    other: str
    reward: float


def showings(task: Task, episodes: Iterable[Episode], pair: Collection[str]) -> Iterator[Showing]:
    """Yields a showing for each game of `cross_matches` between the two players of `pair`."""
    for episode in (episode for episode in episodes if episode.outcome != UNSCORED):
        board, _, role = episode.id.rpartition("/")[0].partition("/")
        seats, game = {seat.role: seat.player for seat in episode.seats}, episode.instance.game
        player = seats[role]
        other = next((name for name in pair if name != player), player)
        reward = task.game_of(episode).score(episode, role)
        yield Showing(game, board, episode.instance.key, role, player, other, reward)


def cross_table(shown: Sequence[Showing]) -> list[Record]:
    """Returns each player's reward with each other, over the roles."""
    cells: dict[tuple[str, str, str], list[tuple[float, str]]] = defaultdict(list)
    for one in shown:
        cells[one.game, one.player, one.other].append((one.reward, one.key))
    return [
        {"checkpoint": player, "other": other} | figure(game, CROSS_PLAY, "reward", pairs)
        for (game, player, other), pairs in cells.items()
    ]


def ratings(shown: Sequence[Showing], seed: int) -> list[Record]:
    """Players who had the same seat on the same board with the same other player are ranked by their rewards.

    As in duplicate bridge, this needs no winner, so it also suits shared rewards and unequal roles.
    """
    model = PlackettLuce(tau=0.0)  # the players do not change
    heats: dict[tuple[str, str, str, str], list[Showing]] = defaultdict(list)
    for one in shown:
        heats[one.game, one.board, one.role, one.other].append(one)
    rating = {(one.game, one.player): model.rating() for one in shown}
    for heat in Random(seed).sample([heats[key] for key in sorted(heats)], len(heats)):
        ranks = [float(sum(rival.reward > one.reward for rival in heat)) for one in heat]
        if len(heat) > 1:
            rated = model.rate([[rating[one.game, one.player]] for one in heat], ranks=ranks)
            rating.update({(one.game, one.player): team[0] for one, team in zip(heat, rated, strict=True)})
    return [
        {"checkpoint": player, "game": game, "matchup": CROSS_PLAY, "metric": "rating", "mean": skill.mu}
        | {"low": skill.mu - 1.96 * skill.sigma, "high": skill.mu + 1.96 * skill.sigma}
        for (game, player), skill in rating.items()
    ]
