"""The SFT stage: the model imitates the teacher's dialogues."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from foresight.algorithms.listening import require_secret
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import Input, Record, read_models
from foresight.models.chat import Chat
from foresight.runtime import log
from foresight.stages.common.inputs import dataset_input
from foresight.stages.common.model_stage import ModelStage, new_lineage
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run, stage_folder
from foresight.stages.data import check_files, sound, usable_imports
from foresight.workflow.placement import usual_or_variant

if TYPE_CHECKING:
    from foresight.models.scoring import Span
    from foresight.training.data.encode import Example
    from foresight.training.sft import SftPlan


def instruction_files(run: Run) -> list[Path]:
    """Lists the user's file of general instruction rows, if there is one."""
    return [run.config.sft.instructions] if run.config.sft.instructions else []


def usual_sft(run: Run) -> SftStage:
    """Plans the SFT that the run's other stages start from."""
    return usual_or_variant(lambda folder: SftStage(run, folder.name), run.folder / SftStage.name, run.may_branch)


class SftStage(ModelStage):
    """Writes an adapter, or with `sft.lora_rank=0` a whole model."""

    name = "sft"
    trains = True

    def __init__(self, run: Run, name: str | None = None, start: PlannedCheckpoint | None = None) -> None:
        if not run.config.data.dialogues and not run.config.data.files:
            raise UserError("data.dialogues is 0 and data.files is empty, so there would be nothing to imitate.")
        check_files(instruction_files(run), run.task)
        if run.config.sft.listening:
            require_secret(run.task, "sft.listening")
        if run.config.sft.muon_rate and run.config.runtime.deepspeed:
            raise UserError("Muon needs whole matrices, which DeepSpeed shards. Set sft.muon_rate=0.")
        self.start = start or BASE
        inputs: dict[str, Input] = {"dialogues": run.dialogues} if run.data.has_dialogues else {}
        inputs |= {"instructions": dataset_input(run.config.sft.instructions)} if run.config.sft.instructions else {}
        settings = run.config.pick("sft", "chat.context", "chat.thinking")
        folder = stage_folder(run.folder, "sft", name)
        super().__init__(run, folder, settings, {"starting checkpoint": self.start}, inputs)

    def provenance(self) -> Record:
        return {"lineage": new_lineage(self.run, self, self.start, self.folder.name, reinforced=False)}

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import save_checkpoint
        from foresight.training.data.encode import imitation_examples
        from foresight.training.sft import fine_tune

        run = self.run
        if not run.data.has_dialogues and not instruction_files(run):
            log.info("%s has no teacher, so SFT is skipped: its checkpoint is the model as it was.", self.task.name)
            save_checkpoint(run.model_to_train(self.start), run.base, folder, work)
            return
        chat = run.chat()
        dialogues = read_models(Episode, run.dialogues) if run.data.has_dialogues else ()
        instructions = usable_imports(instruction_files(run), self.task, run.data.folder)
        episodes = sound(self.task, [*dialogues, *instructions])
        examples = imitation_examples(episodes, chat, self.config.sft.winners_only, partial(self._listening, chat))
        plan = self._plan(examples, work)
        model = run.model_to_train(self.start)
        fine_tune(model, plan, self.config.runtime, folder, work)
        save_checkpoint(model, run.base, folder, work)

    def _listening(self, chat: Chat, episode: Episode, replies: Mapping[int, Span]) -> list[Span]:
        """Returns the side branches that name the secret. Repeats weigh more, and are read only once."""
        from foresight.training.data.encode import secret_spans

        repeats = self.config.sft.listening
        return repeats * list(secret_spans(self.task, chat, episode, replies).values()) if repeats else []

    def _plan(self, examples: list[Example], work: Path) -> SftPlan:
        from foresight.training.data.samples import reference_logprobs
        from foresight.training.sft import SftPlan

        settings, spans = self.config.sft, [span for example in examples for span in example.spans]
        size, seed = settings.dialogues_per_step, self.config.seed
        steps = settings.epochs * math.ceil(len(examples) / size)
        reference = reference_logprobs(spans, lambda: self.run.scorer(BASE, 1.0), work) if settings.kl else ()
        return SftPlan(examples, steps, size, settings.learning_rate, seed, settings.kl, reference, settings.muon_rate)
