"""Supervised fine-tuning: the batches, schedule and result of TRL's SFTTrainer, on packed rows.

SFTTrainer splits a batch's rows among the processes and pads the last batch with repeats, so its result depends on
their number. This loop splits packs instead, so a run can resume on any number of processes.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from foresight.config.settings import RuntimeSettings
from foresight.io import Record
from foresight.models.scoring import Scorer
from foresight.training.data.encode import Example
from foresight.training.loop import DivergenceCheck, TrainingLoop
from foresight.training.optim.zero import make_optimizer
from foresight.training.update.policy import add_imitation_gradient

MAX_GRAD_NORM = 1.0


@dataclass(frozen=True)
class SftPlan:
    """The examples and hyper-parameters of one SFT run."""

    examples: Sequence[Example]
    steps: int
    examples_per_step: int
    learning_rate: float
    seed: int
    kl: float = 0.0
    reference: Sequence[Tensor] = ()  # log-probs for each span of each example, if `kl` is not 0
    muon_rate: float = 0.0

    def batches(self) -> Iterator[list[int]]:
        """Yields the indices of each step's examples, reshuffled for each epoch."""
        for epoch in itertools.count():
            order = torch.randperm(len(self.examples), generator=torch.Generator().manual_seed(self.seed + epoch))
            yield from (batch.tolist() for batch in order.split(self.examples_per_step))

    def rate_factor(self, done: int) -> float:
        """Returns the share of the peak learning rate after `done` steps: a 5% warm-up, then linear decay."""
        warmup = self.steps // 20
        return min(done / warmup if done < warmup else math.inf, (self.steps - done) / (self.steps - warmup))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(example.spans) for example in self.examples)]

    def add_gradient(self, scorer: Scorer, picks: Sequence[int], backward: Callable[[Tensor], None]) -> Record:
        """Accumulates the gradient of the examples with these indices, and returns the step's metrics."""
        began, examples = time.perf_counter(), [self.examples[i] for i in picks]
        reference = [r for i in picks for r in self.reference[self._starts[i] : self._starts[i + 1]]]
        metrics = add_imitation_gradient(scorer, examples, backward, kl=self.kl, reference=reference)
        tokens = sum(len(span) for example in examples for span in example.spans)
        return metrics | {"tokens_per_second": tokens / (time.perf_counter() - began)}


class SftLoop(TrainingLoop):
    """Takes one optimizer step per batch of the plan."""

    title, shown = "imitate", ("cross_entropy",)

    def __init__(self, model: Any, plan: SftPlan, runtime: RuntimeSettings) -> None:
        self.model, self.plan, self.budget = model, plan, plan.steps
        self.scorer = Scorer(model, 1.0, runtime.pack_tokens)
        self.divergence = DivergenceCheck(self.scorer, "sft.learning_rate, or in the stage `base` tiny.learning_rate")
        self.optimizer = make_optimizer(model, plan.learning_rate, MAX_GRAD_NORM, runtime, plan.muon_rate)
        self.batches = list(itertools.islice(plan.batches(), plan.steps))

    def step(self) -> dict[str, float]:
        metrics = self.plan.add_gradient(self.scorer, self.batches[self.steps], self.optimizer.backward)
        norm = self.optimizer.step(self.plan.rate_factor(self.steps))
        self.steps += 1
        self.divergence.after_step(self.steps, norm)
        return metrics

    def state_dict(self) -> Record:
        return self.optimizer.state_dict() | {"step": self.steps}

    def load_state_dict(self, state: Record) -> None:
        self.optimizer.load_state_dict(state)
        self.steps = state["step"]


def fine_tune(model: Any, plan: SftPlan, runtime: RuntimeSettings, folder: Path, work: Path) -> None:
    """Trains `model` in place, logging to `folder` and resuming from `work`."""
    loop = SftLoop(model, plan, runtime)
    loop.run(folder, work, runtime.save_seconds)
    loop.divergence.probe(plan.steps, plan.examples[0].spans[:1])  # no gradient has seen the last step's weights
