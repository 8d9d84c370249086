"""What an evaluation measured in each game or question, from which any two checkpoints can be compared in pairs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from foresight.episode import Episode
from foresight.evaluation.bench import TABLE
from foresight.evaluation.results import figure, matchup_of, observations
from foresight.games import Task
from foresight.io import Record, read_json, read_models, write_json
from foresight.records.manifest import SCORES, read_manifest


class Score(NamedTuple):
    """Two scores are a pair if all but their values are the same."""

    game: str
    matchup: str
    metric: str
    cluster: str  # the instance
    item: str  # the play of it, or the question
    value: float


def game_scores(task: Task, episodes: Iterable[Episode], paired: bool = False) -> list[Score]:
    """Returns the evaluated policy's reward in each game, and if asked its `paired` measures and its judge's score."""
    return [
        Score(e.instance.game, matchup_of(task, e), metric, e.instance.key, f"{e.id}/{e.seed}", value)
        for e in episodes
        for metric, value in observations(task, e)
        if metric == "reward" or (paired and metric in ("judge", *task.game_of(e).paired))
    ]


def write_scores(folder: Path, scores: Iterable[Score]) -> None:
    """Stores the scores beside an evaluation's results."""
    write_json(folder / SCORES, list(scores))


def read_scores(folder: Path) -> list[Score]:
    """Returns a finished evaluation's scores. Where none are stored, they are read off its games."""
    if (folder / SCORES).is_file():
        return [Score(*score) for score in read_json(folder / SCORES)]
    manifest = read_manifest(folder)
    if not manifest or manifest.stage not in ("eval", "gamabench"):
        return []
    episodes = read_models(Episode, folder / "episodes.jsonl")
    if manifest.stage == "eval":
        return game_scores(Task({}), episodes)
    plain = (e for e in episodes if not e.instance.data["params"])  # and not a sweep's
    return [Score(e.instance.game, TABLE, "score", e.instance.key, str(e.seed), e.table_score or 0.0) for e in plain]


def differences(scores: Iterable[Score], others: Iterable[Score]) -> list[Record]:
    """Returns the mean differences from `others`, on the items that both have."""
    theirs = {other[:-1]: other.value for other in others}
    gains: dict[tuple[str, str, str], list[tuple[float, str]]] = defaultdict(list)
    for score in (score for score in scores if score[:-1] in theirs):
        gains[score.game, score.matchup, score.metric].append((score.value - theirs[score[:-1]], score.cluster))
    return [figure(*measure, pairs) for measure, pairs in gains.items()]
