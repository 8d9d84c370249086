"""The SFT stage."""

import math
from pathlib import Path

from foresight.bridges.imports import read_episodes
from foresight.episode import Episode
from foresight.io import read_models
from foresight.models.loading import save_checkpoint
from foresight.runtime.progress import log
from foresight.stages.base import Stage
from foresight.stages.data import check_files, has_dialogues, sound
from foresight.stages.run import Checkpoint, Run
from foresight.training.encode import imitation_examples
from foresight.training.reference import reference_logprobs
from foresight.training.sft import fine_tune
from foresight.training.sft_loop import SftPlan


def instruction_files(run: Run) -> list[Path]:
    return [run.config.sft.instructions] if run.config.sft.instructions else []


def sft_stage(run: Run, name: str | None = None, start: Checkpoint | None = None) -> Stage:
    config, settings, origin = run.config, run.config.sft, start or Checkpoint()
    check_files(instruction_files(run), run.task)
    dialogues = {"dialogues": run.dialogues} if has_dialogues(config, run.data) else {}

    def imitate(folder: Path, work: Path) -> None:
        if not dialogues and not settings.instructions:
            log.info("%s has no teacher, so SFT is skipped: its checkpoint is the model as it was.", run.task.name)
            save_checkpoint(run.model_to_train(origin), run.base, folder, work)
            return
        chat = run.chat()
        instructions = [episode for _, episode in read_episodes(instruction_files(run), run.task)]
        episodes = sound([*(read_models(Episode, run.dialogues) if dialogues else ()), *instructions])
        examples = imitation_examples(episodes, chat, settings.winners_only)
        spans = [span for example in examples for span in example.spans]
        plan = SftPlan(
            examples,
            steps=settings.epochs * math.ceil(len(examples) / settings.dialogues_per_step),
            examples_per_step=settings.dialogues_per_step,
            learning_rate=settings.learning_rate,
            seed=config.seed,
            kl=settings.kl,
            reference=reference_logprobs(spans, lambda: run.scorer(Checkpoint(), 1.0), work) if settings.kl else (),
        )
        model = run.model_to_train(origin)
        fine_tune(model, chat.tokenizer, plan, config.runtime, folder, work)
        save_checkpoint(model, run.base, folder, work)

    inputs = dialogues | ({"instructions": settings.instructions} if settings.instructions else {})
    read = config.pick("sft", "chat.context", "chat.thinking")
    folder = run.folder_for("sft", name)
    return run.stage("sft", folder, read, imitate, {"starting checkpoint": origin}, inputs, trains=True)
