"""Find a run's checkpoints by name."""

from pathlib import Path

from foresight.algorithms.registry import ALGORITHMS
from foresight.errors import UserError, suggest
from foresight.evaluation.panel import SFT
from foresight.io.manifest import CHECKPOINT_STAGES, MANIFEST, read_manifest
from foresight.stages.run import BASE, PlannedCheckpoint, Run

ONLINE = "-online"  # after the algorithm, in the name of its folder


def finished_checkpoints(run: Run) -> list[str]:
    """Names the run's finished SFT and RL stages, SFT first."""
    manifests = {path.parent.name: read_manifest(path.parent) for path in run.folder.glob(f"*/{MANIFEST}")}
    names = [name for name, found in manifests.items() if found and found.finished and found.stage in CHECKPOINT_STAGES]
    return sorted(names, key=lambda name: (name != SFT, name))


def fitting_checkpoints(run: Run) -> list[str]:
    """Names those of them that go on the run's base model. Each variant of `tiny` has its own."""
    models = {name: getattr(read_manifest(run.folder / name), "model", None) for name in finished_checkpoints(run)}
    return [name for name, model in models.items() if model is None or model.identity == run.base.identity]


def latest_checkpoint(run: Run) -> str:
    """Names the checkpoint that was finished last, or else `base`."""
    finished = fitting_checkpoints(run) or finished_checkpoints(run)
    return max(finished, key=lambda name: (run.folder / name / MANIFEST).stat().st_mtime_ns, default="base")


def existing_checkpoint(run: Run, name: str) -> PlannedCheckpoint | None:
    """Finds a finished stage, whatever its settings were, or a folder. None means a stage that has yet to run."""
    finished = finished_checkpoints(run)
    if name == "base":
        return BASE
    if name in finished:
        return run.given(run.folder / name)
    if name == SFT or name.removesuffix(ONLINE) in ALGORITHMS:
        return None
    if Path(name).is_dir():
        return run.given(Path(name))
    known = dict.fromkeys(["base", SFT, *ALGORITHMS, *finished])
    raise UserError(f"The checkpoint {name!r} is no folder and no finished stage. {suggest(name, known)}")
