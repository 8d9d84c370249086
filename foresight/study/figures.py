"""What a finished cell measured, how it learnt, and what it cost."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from foresight.errors import UserError, suggest
from foresight.evaluation.bench import MEANS
from foresight.evaluation.intervals import Curve
from foresight.evaluation.results import goal_of
from foresight.io import Record, read_json, read_records
from foresight.records.manifest import METRICS, RESULTS, VALIDATION, read_manifest
from foresight.stages.bench import BenchStage
from foresight.stages.cross_play import CrossPlayStage
from foresight.stages.evaluation import EvalStage
from foresight.stages.offline import OfflineStage
from foresight.stages.online import OnlineStage
from foresight.study.cells import CellPlan
from foresight.study.plan import ACROSS_SEEDS, Metric
from foresight.workflow.stage import Stage, in_order

_WINDOW = 10  # steps
_LOWER_IN_LM_EVAL = ("perplexity", "bits_per_byte", "brier")


def figures(plan: CellPlan) -> list[Record]:
    """Returns a row for each evaluation and metric. Its interval is over games, and its `goal` says what is better."""
    metrics = plan.cell.study.metrics
    rows = [{"evaluation": name} | row for name, stages in plan.evaluations.items() for row in _read(plan, stages)]
    of_training = (_of_training(plan.made, name, one) for name, one in metrics.items() if one.is_of_training)
    return rows + [{"evaluation": plan.run.task.name} | row for row in of_training]


def _row(metric: str, found: Record, goal: str) -> Record:
    return {"metric": metric, "mean": found["mean"], "low": found.get("low"), "high": found.get("high"), "goal": goal}


def _read(plan: CellPlan, stages: Sequence[Stage]) -> list[Record]:
    first, results = stages[0], read_json(stages[0].folder / RESULTS)
    if isinstance(first, BenchStage):
        return [_row(_bench_name(r), r, "higher") for r in results if r["metric"] == "score"]
    if not isinstance(first, EvalStage):
        goals = ("lower" if any(word in r["metric"] for word in _LOWER_IN_LM_EVAL) else "higher" for r in results)
        return [_row(f"{r['game']} {r['metric']}", r, goal) for r, goal in zip(results, goals, strict=True)]
    for stage in stages[1:]:
        more = read_json(stage.folder / RESULTS)
        own = [row | {"matchup": ACROSS_SEEDS} for row in more if row.get("checkpoint") == plan.cell.name]
        results += own if isinstance(stage, CrossPlayStage) else more
    return [*_of_games(first, results, plan.cell.study.metrics_on(first.task.settings))]


def _bench_name(result: Record) -> str:
    if result["matchup"] in MEANS:
        return result["matchup"]
    return result["game"] if result["matchup"] == "table" else f"{result['game']} {result['matchup']}"


def _of_games(stage: EvalStage, results: Sequence[Record], metrics: Mapping[str, Metric]) -> Iterator[Record]:
    """Where the study has no metric for these games, it gets the reward in each matchup."""
    rewards = (row for row in results if row["metric"] == "reward")
    for name, wanted in (metrics or {row["matchup"]: Metric(matchup=row["matchup"]) for row in rewards}).items():
        here = [row for row in results if wanted.game in (None, row["game"])]
        found = [row for row in here if (row["matchup"], row["metric"]) == (wanted.matchup, wanted.metric)]
        if not found:
            key, known = f"{wanted.matchup}: {wanted.metric}", [f"{row['matchup']}: {row['metric']}" for row in here]
            raise UserError(
                f"The study's metric {name} asks for {key!r}, which was not measured. {suggest(key, known)}"
            )
        for row in found:  # in a mix, one for each game
            goal = goal_of(stage.task.rules[row["game"]], row["metric"])
            yield _row(f"{row['game']} {name}" if len(found) > 1 else name, row, goal)


def _of_training(stage: Stage | None, name: str, metric: Metric) -> Record:
    assert isinstance(stage, OnlineStage)
    rewards = _training_rewards(stage) if metric.training else _validation_rewards(stage)
    if metric.reach is None:
        return _row(name, {"mean": rewards[max(rewards)]}, "higher")
    # A run that never gets there counts all its games.
    step = next((step for step, reward in rewards.items() if reward >= metric.reach), max(rewards))
    return _row(name, {"mean": step * stage.settings["online.games"]}, "lower")


def _training_rewards(stage: Stage) -> dict[int, float]:
    """Returns, by step, the mean reward of the ten steps up to it."""
    rewards = [step["reward"] for _, step in read_records(stage.folder / METRICS)]
    window = min(_WINDOW, len(rewards))
    return {step: fmean(rewards[step - window : step]) for step in range(window, len(rewards) + 1)}


def _validation_rewards(stage: Stage) -> dict[int, float]:
    return {found["step"]: found["reward"] for found in read_json(stage.folder / VALIDATION)["validations"]}


def curves(plan: CellPlan) -> dict[str, Curve]:
    """Returns its rewards in training and in validation, by generated tokens or, beside offline arms, by games."""
    stage = plan.made
    if not isinstance(stage, OfflineStage | OnlineStage):
        return {}
    steps = [step for _, step in read_records(stage.folder / METRICS)]
    if isinstance(stage, OfflineStage):
        games = stage.updates[0].config.play.games  # an iteration's games show what those before it have taught
        rewards = [[s["reward"] for s in steps if s["iteration"] == n + 1] for n in range(steps[-1]["iteration"])]
        return {"training reward": [(n * games, fmean(found)) for n, found in enumerate(rewards)]}

    def spent(point: Record) -> float:
        in_games = plan.cell.study.has_offline_arm
        return point["step"] * stage.settings["online.games"] if in_games else point["generated_tokens"]

    logs = {"training reward": steps, "validation reward": read_json(stage.folder / VALIDATION)["validations"]}
    return {title: [(spent(p), p["reward"]) for p in points] for title, points in logs.items() if points}


def cost(plan: CellPlan) -> list[Record]:
    """Returns what the arm adds to the checkpoint that it starts from. Games that arms share count for each."""
    before = {stage.folder for stage in in_order([plan.sft])} if plan.made is not plan.sft else set()
    stages = [stage for stage in in_order([plan.made] if plan.made else []) if stage.folder not in before]
    manifests = [manifest for stage in stages if (manifest := read_manifest(stage.folder))]
    tokens, seconds = sum(one.generated_tokens for one in manifests), sum(one.seconds for one in manifests)
    spent = {"generated tokens": tokens, "hours": seconds / 3600}
    return [{"evaluation": "cost"} | _row(name, {"mean": value}, "") for name, value in spent.items() if seconds]
