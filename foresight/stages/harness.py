"""The lm-eval stage: a checkpoint answers reasoning benchmarks."""

from collections.abc import Sequence
from pathlib import Path

from foresight.config.schema import Config
from foresight.errors import UserError, suggest
from foresight.evaluation.harness import figures_of, find_tasks, run_harness, task_names
from foresight.evaluation.report import trained_checkpoints
from foresight.evaluation.scores import write_scores
from foresight.io.files import hash_files, slug, write_json
from foresight.io.manifest import RESULTS, Input, hash_input
from foresight.models.source import Source
from foresight.runtime.plugins import check_installed
from foresight.stages.base import Stage
from foresight.stages.run import check_name
from foresight.stages.seating import tiny_beside


class HarnessStage(Stage):
    """This writes the harness's figures in `results.json`, and each question's score in `scores.json`."""

    name = "lm-eval"
    measured = ("policy",)

    def __init__(self, base: Source, checkpoint: Path | None, tasks: list[str], config: Config, folder: Path) -> None:
        self.base, self.checkpoint, self.tasks, self.config = base, checkpoint, tasks, config
        settings = {"model": base.identity, "tasks": tasks} | config.pick("harness", "chat.thinking")
        inputs: dict[str, Input] = {"policy": checkpoint} if checkpoint else {}
        inputs |= {"MODEL": base.adapter} if base.adapter else {}
        inputs |= {"base model": Path(base.location)} if Path(base.location).is_dir() else {}
        if own := config.harness.tasks_folder:
            files = (path for path in sorted(own.rglob("*")) if path.is_file() and path.suffix != ".pyc")
            inputs["harness.tasks_folder"] = hash_files(files)
        super().__init__(folder, settings, inputs)

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.checks import check_checkpoint, skeleton
        from foresight.models.loading import Policy, load_model
        from foresight.models.tokenizer import load_tokenizer

        config, manager = self.config, find_tasks(self.tasks, self.config.harness)
        if self.checkpoint:
            check_checkpoint(self.checkpoint, self.base, skeleton(self.base))
        model = load_model(Policy(self.base, self.checkpoint), config.runtime.model_copy(update={"fast_paths": False}))
        tokenizer, cache = load_tokenizer(self.base), work / "answers"
        report = run_harness(model.eval(), tokenizer, manager, self.tasks, config.harness, config.chat.thinking, cache)
        results, scores = figures_of(report, self.tasks)
        write_json(folder / RESULTS, results)
        write_scores(folder, scores)


def harness_stages(
    source: Source, spec: str, config: Config, out: Path, wanted: Sequence[str] | None, name: str | None
) -> list[HarnessStage]:
    """Plans a stage for each checkpoint, by default for the base model and for all that it has on any task."""
    check_installed("lm_eval", "lm-eval")
    own = config.harness.tasks_folder
    if own and not own.is_dir():
        raise UserError(f"harness.tasks_folder: there is no folder {own}.")
    home, tasks = out / source.name, task_names(spec)
    trained = {f"{folder.parent.name}-{folder.name}": folder for folder in trained_checkpoints(home)}
    chosen = dict(_find(one, trained) for one in wanted or [*["base"] * bool(source.location), *trained])
    if not chosen or (None in chosen.values() and not source.location):
        raise UserError("Each task makes its own tiny. Train one, and give one of its checkpoints with --checkpoint.")
    if name and len(chosen) > 1:
        raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
    folder = home / slug("+".join(spec.strip().casefold().split(",")))[:200] / "eval"
    return [
        HarnessStage(_base_of(source, checkpoint), checkpoint, tasks, config, folder / check_name(name or label))
        for label, checkpoint in chosen.items()
    ]


def _find(wanted: str, trained: dict[str, Path]) -> tuple[str, Path | None]:
    """A checkpoint is given as a folder, as TASK/NAME, or by a name that only one task has."""
    if wanted == "base":
        return wanted, None
    path = Path(wanted).resolve()
    named = [
        label
        for label, f in trained.items()
        if wanted in (label, f.name, f"{f.parent.name}/{f.name}") or f.resolve() == path
    ]
    if len(named) == 1:
        return named[0], trained[named[0]]
    if not named and path.is_dir():
        return slug(f"{path.name}-{hash_input(path)[:8]}"), path
    known = [f"{folder.parent.name}/{folder.name}" for label, folder in trained.items() if label in named or not named]
    problem = "is on several tasks" if named else "is no folder and no finished stage"
    raise UserError(f"The checkpoint {wanted!r} {problem}. {suggest(wanted, known or ['base'])}")


def _base_of(source: Source, checkpoint: Path | None) -> Source:
    base = source if source.location or checkpoint is None else tiny_beside(checkpoint)
    if base is None:
        raise UserError(f"There is no tiny beside {checkpoint}. Give the folder of its base model as MODEL.")
    return base
