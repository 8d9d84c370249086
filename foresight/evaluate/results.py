"""From evaluation games to figures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from foresight.episode import Episode
from foresight.evaluate.intervals import estimate
from foresight.files import Record
from foresight.games import GAMES

_NOT_RATES = {"reward", "rounds"}


def summarise(episodes: Iterable[Episode]) -> list[Record]:
    """One record for each game, matchup and metric."""
    observed: dict[tuple[str, str], dict[str, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    endings: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for episode in episodes:
        matchup = episode.instance.game, _matchup(episode)
        endings[matchup].append((episode.outcome, episode.instance.key))
        for metric, value in _observations(episode):
            observed[matchup][metric].append((value, episode.instance.key))
    for matchup, seen in endings.items():
        for outcome in sorted({outcome for outcome, _ in seen}):
            observed[matchup][f"outcome.{outcome}"] = [(float(its == outcome), key) for its, key in seen]
    return [
        {"game": game, "matchup": matchup, "metric": metric}
        | asdict(estimate([value for value, _ in pairs], [key for _, key in pairs], metric not in _NOT_RATES))
        for (game, matchup), metrics in observed.items()
        for metric, pairs in metrics.items()
    ]


def _matchup(episode: Episode) -> str:
    others = [seat.player for seat in episode.seats if not seat.learner]
    if not others:
        return "self-play"
    role = next(seat.role for seat in episode.seats if seat.learner)
    return f"{role} {'with' if GAMES[episode.instance.game].cooperative else 'vs'} {others[0]}"


def _observations(episode: Episode) -> Iterator[tuple[str, float]]:
    roles = [seat.role for seat in episode.seats if seat.learner]
    yield from GAMES[episode.instance.game].measures(episode, roles[0]).items()
    yield "reward", episode.reward(roles[0])
    for turn in episode.turns:
        if turn.role in roles:
            yield "invalid", turn.invalid
            yield "cut_off", turn.cut_off
