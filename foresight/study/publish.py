"""Lays a study's checkpoints and datasets out as Hub repositories."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from foresight.hub.publish import Export, export, export_data, repo_name
from foresight.stages.offline import OfflineStage
from foresight.study.cells import CellPlan


def exports(plans: Sequence[CellPlan], user: str) -> Iterator[Export]:
    """Yields each finished cell's checkpoint, its SFT dialogues and its first games, and what cells share once."""
    seen: set[Path] = set()

    def is_new(folder: Path) -> bool:
        new = folder not in seen
        seen.add(folder)
        return new

    for plan in (plan for plan in plans if plan.made):
        cell, data, task, model = plan.cell, plan.sft.run.data, plan.run.task.folder, plan.run.base.name
        if data.has_dialogues and is_new(data.folder):
            yield export_data(data.folder, user, _name(cell.sft_seed, task, "data", *[model] * data.plays))
        if is_new(plan.sft.folder):
            yield export(plan.sft.run, plan.sft.folder, user, _name(cell.sft_seed, task, "sft", model))
        games = plan.made.updates[0].trainset.games if isinstance(plan.made, OfflineStage) else None
        if games and is_new(games.folder):
            yield export(games.run, games.folder, user, _name(cell.seed, task, cell.arm, "episodes", model))
        if plan.made and is_new(plan.made.folder):
            yield export(plan.made.run, plan.made.folder, user, _name(cell.seed, task, cell.arm, model))


def _name(seed: int, *parts: str) -> str:
    return repo_name([*parts, *[f"seed{seed}"] * bool(seed)])
