"""GAMABench's protocol: which tables are played, and what is reported of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from pydantic import ValidationError

from foresight.config.settings import BenchSettings
from foresight.episode import DROPPED, Episode, Instance
from foresight.errors import UserError, describe, suggest
from foresight.evaluation.results import figure
from foresight.games import Task
from foresight.games.gamabench import BENCH_GAMES, GAMABENCH
from foresight.games.gamabench.crowd import CrowdGame
from foresight.io import Record, read_yaml, shipped
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import Match
from foresight.seeds import derive_seed

TABLE = "table"  # the matchup of a game at its usual parameters
PUBLISHED = "published"
_NAMES = [game.name for game in BENCH_GAMES]
MEANS = {"mean_of_8": _NAMES, "mean_of_7": [name for name in _NAMES if name != "Goods"]}


def bench_matches(task: Task, settings: BenchSettings, seed: int) -> list[Match]:
    """List the tables to play: one for each run and game, or for each run and variant of a sweep."""
    games = [*map(_game_named, settings.games or _NAMES)]
    variants = [(_game_named(sweep.game), params) for sweep in settings.sweeps for params in sweep.params]
    matches = {}
    for run in range(settings.runs):
        for game, params in variants or [(game, {}) for game in games]:
            instance = Instance(game=game, key=str(run), data={"run": run, "tries": settings.tries, "params": params})
            name = f"{game}/{_variant(instance)}/{run}"
            seating = dict.fromkeys(task.roles(game), LEARNER)
            if game in games:
                _check(task, instance)
                matches[name] = Match(name, instance, derive_seed(seed, name), seating, LEARNER)
    if not matches:
        raise UserError("bench.games and bench.sweeps have no game in common.")
    return list(matches.values())


def _game_named(name: str) -> str:
    known = {game.casefold(): game for game in _NAMES}
    if name.casefold() not in known:
        raise UserError(f"GAMABench has no game {name!r}. {suggest(name, _NAMES)}")
    return known[name.casefold()]


def _check(task: Task, instance: Instance) -> None:
    try:
        task.start(instance, 0)
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise UserError(f"Bad parameters for {instance.game}: {cause}.") from error


def _variant(instance: Instance) -> str:
    params = instance.data["params"].items()
    return " ".join(f"{key}={round(value, 4) if isinstance(value, float) else value}" for key, value in params) or TABLE


def expected_turns(task: Task, matches: Sequence[Match]) -> int:
    """Estimate the number of turns, for the progress bar. The two sequential games are guessed at."""
    games = (task.start(match.instance, match.seed) for match in matches)
    return sum(len(game.roles) * (game.settings.rounds if isinstance(game, CrowdGame) else 2) for game in games)


def summarise_bench(episodes: Iterable[Episode]) -> list[Record]:
    """Return a result for each game, variant and metric. Each run counts once, so the intervals are over runs."""
    observed: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for episode in episodes:
        for metric, value in _observations(episode):
            observed[episode.instance.game, _variant(episode.instance), metric][episode.instance.key] = value
    for name, games in MEANS.items():
        for metric in ("score", "invalid") if all((game, TABLE, "score") in observed for game in games) else ():
            by_game = [observed[game, TABLE, metric] for game in games if (game, TABLE, metric) in observed]
            means = {run: fmean(runs[run] for runs in by_game if run in runs) for run in by_game[0]}
            observed[GAMABENCH, name, metric] = means
    return [figure(*key, [(value, run) for run, value in runs.items()]) for key, runs in observed.items()]


def _observations(episode: Episode) -> Iterator[tuple[str, float]]:
    """The score is the whole table's. The rest is of the policy's seats."""
    assert episode.table_score is not None
    roles = {seat.role for seat in episode.seats if seat.learner}
    yield "score", episode.table_score
    yield "payoff", fmean(map(episode.reward, sorted(roles)))
    if turns := [turn for turn in episode.turns if turn.role in roles]:
        yield "invalid", fmean(turn.invalid for turn in turns)
        yield "random_moves", fmean(turn.invalid for turn in turns if turn.kept != DROPPED)


def leaderboard() -> list[Record]:
    """Return the benchmark's published scores, in the form of our own results."""
    results = []
    for model, (overall, *scores) in read_yaml(shipped("datasets/gamabench_leaderboard.yaml")).items():
        by_game = dict(zip(_NAMES, scores, strict=True))
        cells = {(game, TABLE): score for game, score in by_game.items()} | {
            (GAMABENCH, "mean_of_8"): overall,
            (GAMABENCH, "mean_of_7"): fmean(by_game[game] for game in MEANS["mean_of_7"]),
        }
        results += [
            {"checkpoint": model, "source": PUBLISHED, "game": game, "matchup": matchup, "metric": "score"}
            | {"mean": score, "low": None, "high": None}
            for (game, matchup), score in cells.items()
        ]
    return results
