"""Supervised fine-tuning on TRL's SFTTrainer, whose step is computed on packed rows."""

import math
import shutil
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from foresight.config.settings import RuntimeSettings
from foresight.models.loading import adapts_output_layer
from foresight.models.scoring import Scorer
from foresight.runtime import ranks, stopping
from foresight.training.divergence import DivergenceCheck
from foresight.training.sft_loop import MAX_GRAD_NORM, SHOWN, TITLE, SftLoop, SftPlan, check_step
from foresight.training.shell import Shell, Watch

_WHOLE = "whole"  # marks a checkpoint that was written to its end
_CHECKPOINTING = (
    "activation_checkpointing" if hasattr(SFTConfig, "activation_checkpointing") else "gradient_checkpointing"
)


class _OneDeviceConfig(SFTConfig):
    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)  # with several GPUs in sight, Trainer would turn to DataParallel


class _PackedTrainer(SFTTrainer):
    def __init__(self, scorer: Scorer, plan: SftPlan, **options: Any) -> None:
        super().__init__(
            model=scorer.model,
            train_dataset=Dataset.from_dict({"example": list(range(len(plan.examples)))}),
            data_collator=lambda batch: {"examples": [item["example"] for item in batch]},
            **options,
        )
        self.scorer, self.plan = scorer, plan
        self.latest: dict[str, float] = {}

    def training_step(self, model: Any, inputs: dict[str, list[int]], num_items_in_batch: Any = None) -> Tensor:
        self.latest = self.plan.add_gradient(self.scorer, inputs["examples"], self.accelerator.backward)
        return torch.tensor(self.latest["cross_entropy"], device=self.args.device)


class _Supervisor(TrainerCallback):
    """Joins TRL's loop to our shell, and keeps only the newest whole checkpoint."""

    def __init__(self, trainer: _PackedTrainer, watch: Watch, divergence: DivergenceCheck) -> None:
        self.trainer, self.watch, self.divergence = trainer, watch, divergence
        self.gradient_norm = 0.0

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gradients = [weight.grad for weight in self.trainer.model.parameters() if weight.grad is not None]
        self.gradient_norm = float(torch.nn.utils.get_total_norm(gradients))
        if not math.isfinite(self.gradient_norm):
            self.trainer.model.zero_grad()  # Adam passes over a weight that has no gradient

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        check_step(self.divergence, state.global_step, self.gradient_norm)
        self.watch.report(state.global_step, state.global_step, self.trainer.latest)
        control.should_save = self.watch.must_save() and (state.global_step < state.max_steps or stopping.requested())

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        newest = Path(args.output_dir) / f"checkpoint-{state.global_step}"
        (newest / _WHOLE).touch()
        for older in set(newest.parent.glob("checkpoint-*")) - {newest}:
            shutil.rmtree(older)
        self.watch.saved()


def fine_tune(model: Any, tokenizer: Any, plan: SftPlan, runtime: RuntimeSettings, folder: Path, work: Path) -> None:
    """Trains `model` in place, resuming from `work`, and logs to `folder`."""
    scorer, shell = Scorer(model, 1.0, runtime.pack_tokens), Shell(folder, work, runtime.save_seconds)
    divergence = DivergenceCheck(scorer, "sft.learning_rate, or in the stage `base` tiny.learning_rate")
    on_other_gpu = bool(model.device.index)  # from which SFTTrainer would move it to GPU 0
    if ranks.count() > 1 or runtime.deepspeed or plan.muon_rate or on_other_gpu or adapts_output_layer(model):
        shell.run(SftLoop(scorer, plan, runtime, divergence))
    else:
        _run_trl(scorer, tokenizer, plan, shell, divergence)
    divergence.probe(plan.steps, plan.examples[0].spans[:1])  # no gradient has seen the last step's weights


def _run_trl(scorer: Scorer, tokenizer: Any, plan: SftPlan, shell: Shell, divergence: DivergenceCheck) -> None:
    model, work = scorer.model, shell.work
    config = _OneDeviceConfig(
        output_dir=str(work),
        max_steps=plan.steps,
        per_device_train_batch_size=plan.examples_per_step,
        learning_rate=plan.learning_rate,
        warmup_steps=plan.warmup_steps,
        max_grad_norm=MAX_GRAD_NORM,
        seed=plan.seed,
        use_cpu=model.device.type == "cpu",
        bf16=False,  # precision and checkpointing are already set on the model
        **{_CHECKPOINTING: False},
        dataset_kwargs={"skip_prepare_dataset": True},
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = _PackedTrainer(scorer, plan, args=config, processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    done = max((int(mark.parent.name.split("-")[1]) for mark in work.glob(f"checkpoint-*/{_WHOLE}")), default=0)
    with shell.watching(TITLE, plan.steps, SHOWN, done, done) as watch:
        trainer.add_callback(_Supervisor(trainer, watch, divergence))
        trainer.train(resume_from_checkpoint=str(work / f"checkpoint-{done}") if done else None)
