"""From evaluation games to figures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from foresight.episode import UNSCORED, Episode
from foresight.evaluation.intervals import estimate
from foresight.games import Game, Task
from foresight.io import Record

_NOT_RATES = {"reward", "rounds", "score", "other_reward", "welfare", "fairness", "judge"}
_GOALS = dict.fromkeys(["reward", "score", "judge", "rating", "gain_over_sft"], "higher")
_GOALS |= dict.fromkeys(["invalid", "cut_off", "forgot", "random_moves", "exploitability"], "lower")


def summarise(task: Task, episodes: Iterable[Episode]) -> list[Record]:
    """Returns one record for each game, matchup and metric."""
    observed: dict[tuple[str, str], dict[str, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    endings: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for episode in episodes:
        matchup = episode.instance.game, matchup_of(task, episode)
        endings[matchup].append((episode.outcome, episode.instance.key))
        for metric, value in observations(task, episode):
            observed[matchup][metric].append((value, episode.instance.key))
    for matchup, seen in endings.items():
        for outcome in sorted({outcome for outcome, _ in seen}):
            observed[matchup][f"outcome.{outcome}"] = [(float(ending == outcome), key) for ending, key in seen]
    return [
        figure(game, matchup, metric, pairs, is_rate=_is_rate(metric, pairs))
        for (game, matchup), metrics in observed.items()
        for metric, pairs in metrics.items()
        if metric not in ("forgot", "unjudged") or any(value for value, _ in pairs)
    ]


def _is_rate(metric: str, pairs: Sequence[tuple[float, str]]) -> bool:
    """A game's own measure may be any number, so only one that stays between 0 and 1 gets the interval of a rate."""
    return metric not in _NOT_RATES and all(0 <= value <= 1 for value, _ in pairs)


def goal_of(game: type[Game[Any]] | None, metric: str) -> str:
    """Says whether a `higher` or a `lower` figure is the better one, or nothing if neither is."""
    return {**_GOALS, **(game.goals if game else {})}.get(metric, "")


def figure(game: str, matchup: str, metric: str, pairs: Sequence[tuple[float, str]], is_rate: bool = False) -> Record:
    """Returns the record of a mean with its interval, given values that each come with their cluster."""
    found = estimate([value for value, _ in pairs], [key for _, key in pairs], is_rate)
    return {"game": game, "matchup": matchup, "metric": metric} | asdict(found)


def learner_reward(task: Task, episode: Episode) -> float:
    """Returns the mean score of the seats of the policy that is being evaluated."""
    return fmean(task.game_of(episode).score(episode, seat.role) for seat in episode.seats if seat.learner)


def matchup_of(task: Task, episode: Episode) -> str:
    """Says who the evaluated policy met in this game, as in `speaker with rational`."""
    game, others = task.game_of(episode), [seat.player for seat in episode.seats if not seat.learner]
    if not others:
        return "self-play"
    role = "" if game.symmetric else next(f"{seat.role} " for seat in episode.seats if seat.learner)
    return f"{role}{'with' if game.cooperative else 'vs'} {' and '.join(dict.fromkeys(others))}"


def observations(task: Task, episode: Episode) -> Iterator[tuple[str, float]]:
    """Yields each metric of the evaluated policy in this game, with its value."""
    roles = [seat.role for seat in episode.seats if seat.learner]
    by_seat = [task.game_of(episode).measures(episode, role) for role in roles]
    for metric in dict.fromkeys(metric for measures in by_seat for metric in measures):
        yield metric, fmean(measures[metric] for measures in by_seat if metric in measures)
    if episode.outcome != UNSCORED:
        yield "reward", learner_reward(task, episode)
    if asked := [episode.judged[role] for role in roles if role in episode.judged]:
        scores = [score for score in asked if score is not None]
        yield from [("judge", fmean(scores))] if scores else []
        yield "unjudged", len(scores) < len(asked)
    for turn in episode.turns:
        if turn.role in roles:
            yield "invalid", turn.invalid
            yield "cut_off", turn.cut_off
            yield "forgot", turn.forgot
