"""The lm-eval stage: a checkpoint answers reasoning benchmarks."""

from collections.abc import Sequence
from pathlib import Path

from foresight.config.schema import NUMERICS, Config
from foresight.errors import UserError, suggest
from foresight.evaluation.harness import figures_of, find_tasks, run_harness, task_names
from foresight.evaluation.scores import write_scores
from foresight.io import Input, Record, hash_files, slug, write_json
from foresight.models.source import Source, model_inputs
from foresight.records.lineage import checkpoints_in
from foresight.records.manifest import RESULTS
from foresight.resolve.choices import Choices
from foresight.resolve.storing import among, as_played
from foresight.runtime import check_installed
from foresight.stages.common.checkpoints import base_of, label_of
from foresight.stages.common.model_stage import evaluated
from foresight.stages.common.run import PlannedCheckpoint, check_name
from foresight.workflow.stage import Need, Stage


class HarnessStage(Stage):
    """Writes the harness's figures in `results.json`, and each question's score in `scores.json`."""

    name = "lm-eval"
    measured = ("policy",)

    def __init__(
        self, base: Source, policy: PlannedCheckpoint, tasks: list[str], config: Config, folder: Path, tiny: Need = None
    ) -> None:
        """`tiny` is the stage that makes the base model, if that may have yet to run."""
        self.base, self.checkpoint, self.tasks, self.config = base, policy.folder, tasks, config
        settings = {"model": base.identity, "tasks": tasks} | config.pick("harness", "chat.thinking")
        inputs: dict[str, Input] = {"policy": policy.folder} if policy.folder else {}
        inputs |= {"base model": tiny.folder} if tiny else model_inputs(base)
        if own := config.harness.tasks_folder:
            files = (path for path in sorted(own.rglob("*")) if path.is_file() and path.suffix != ".pyc")
            inputs["harness.tasks_folder"] = hash_files(files)
        self.pinned_runtime = config.pick(*NUMERICS)
        super().__init__(folder, settings, inputs, [tiny, policy.stage])

    def provenance(self) -> Record:
        return {"evaluated": [evaluated(self.base, self.checkpoint, label_of(self.checkpoint), self.folder)]}

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.architecture import load_tokenizer
        from foresight.models.checks import check_checkpoint, skeleton
        from foresight.models.loading import Policy, load_model

        config, manager = self.config, find_tasks(self.tasks, self.config.harness)
        if self.checkpoint:
            check_checkpoint(self.checkpoint, self.base, skeleton(self.base))
        model = load_model(Policy(self.base, self.checkpoint), config.runtime.model_copy(update={"fast_paths": False}))
        tokenizer, cache = load_tokenizer(self.base), work / "answers"
        report = run_harness(model.eval(), tokenizer, manager, self.tasks, config, cache)
        results, scores = figures_of(report, self.tasks)
        write_json(folder / RESULTS, results)
        write_scores(folder, scores)


def harness_folder(model: Path, spec: str) -> Path:
    """Returns where a model's evaluations on `lm-eval:TASKS` go."""
    return model / slug("+".join(spec.strip().casefold().split(",")))[:200] / "eval"


def harness_stages(
    source: Source, spec: str, choices: Choices, out: Path, wanted: Sequence[str] | None, name: str | None
) -> list[HarnessStage]:
    """Plans a stage for each checkpoint, by default for the base model and for all that it has on any task."""
    check_installed("lm_eval", "lm-eval")
    own_tasks = choices.resolve()[0].harness.tasks_folder
    if own_tasks and not own_tasks.is_dir():
        raise UserError(f"harness.tasks_folder: there is no folder {own_tasks}.")
    home, tasks = out / source.name, task_names(spec)
    trained = {f"{folder.parent.name}-{folder.name}": folder for folder in checkpoints_in(home, "*/*")}
    chosen = dict(_find(one, trained) for one in wanted or [*["base"] * bool(source.location), *trained])
    if not chosen or (None in chosen.values() and not source.location):
        raise UserError("Each task makes its own tiny. Train one, and give one of its checkpoints with --checkpoint.")
    if name and len(chosen) > 1:
        raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
    folder, stages = harness_folder(home, spec), []
    for label, checkpoint in chosen.items():
        base = base_of(source, checkpoint or next(iter(trained.values()), None))  # untrained, at the same revision
        if not base.location:
            raise UserError(f"There is no tiny beside {checkpoint}. Give the folder of its base model as MODEL.")
        own = as_played(choices, checkpoint, among("chat.thinking", "runtime.four_bit")) if checkpoint else choices
        policy = PlannedCheckpoint(checkpoint)
        stages.append(HarnessStage(base, policy, tasks, own.resolve()[0], folder / check_name(name or label)))
    return stages


def _find(wanted: str, trained: dict[str, Path]) -> tuple[str, Path | None]:
    """A checkpoint is given as a folder, as TASK/NAME, or by a name that only one task has."""
    if wanted == "base":
        return wanted, None
    path = Path(wanted).resolve()
    names = {label: (label, one.name, f"{one.parent.name}/{one.name}") for label, one in trained.items()}
    named = [label for label, folder in trained.items() if wanted in names[label] or folder.resolve() == path]
    if len(named) == 1:
        return named[0], trained[named[0]]
    if not named and path.is_dir():
        return slug(label_of(path)), path
    known = [f"{folder.parent.name}/{folder.name}" for label, folder in trained.items() if label in named or not named]
    problem = "is on several tasks" if named else "is no folder and no finished stage"
    raise UserError(f"The checkpoint {wanted!r} {problem}. {suggest(wanted, known or ['base'])}")
