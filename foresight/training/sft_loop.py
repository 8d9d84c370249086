"""What SFT is to do, and its loop for several processes."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from foresight.config.settings import RuntimeSettings
from foresight.io.files import Record
from foresight.models.scoring import Scorer
from foresight.runtime.progress import log
from foresight.training.divergence import DivergenceCheck
from foresight.training.encode import Example
from foresight.training.imitation import add_imitation_gradient
from foresight.training.shell import Loop
from foresight.training.zero import make_optimizer

MAX_GRAD_NORM = 1.0
TITLE, SHOWN = "imitate", ("cross_entropy",)  # of the progress bar


@dataclass(frozen=True)
class SftPlan:
    """This says what SFT imitates, for how long and how fast."""

    examples: Sequence[Example]
    steps: int
    examples_per_step: int
    learning_rate: float
    seed: int
    kl: float = 0.0
    reference: Sequence[Tensor] = ()  # for each span of each example, if `kl` is not 0
    muon_rate: float = 0.0

    @property
    def warmup_steps(self) -> int:
        """Returns how many steps the learning rate takes to rise."""
        return self.steps // 20

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(example.spans) for example in self.examples)]

    def add_gradient(self, scorer: Scorer, picks: Sequence[int], backward: Callable[[Tensor], None]) -> Record:
        """Adds the gradient of the examples with these indices, and returns the step's metrics."""
        began, examples = time.perf_counter(), [self.examples[i] for i in picks]
        reference = [r for i in picks for r in self.reference[self._starts[i] : self._starts[i + 1]]]
        metrics = add_imitation_gradient(scorer, examples, backward, kl=self.kl, reference=reference)
        tokens = sum(len(span) for example in examples for span in example.spans)
        return metrics | {"tokens_per_second": tokens / (time.perf_counter() - began)}


class SftLoop(Loop):
    """This has SFTTrainer's batches, schedule and result, for what that cannot do: see `fine_tune`.

    SFTTrainer would split a batch's rows among the processes, and pad the last batch with repeats, so its result would
    depend on their number. This loop splits packs instead.
    """

    title, shown = TITLE, SHOWN

    def __init__(self, scorer: Scorer, plan: SftPlan, runtime: RuntimeSettings, divergence: DivergenceCheck) -> None:
        self.scorer, self.plan, self.budget, self.divergence = scorer, plan, plan.steps, divergence
        self.optimizer = make_optimizer(scorer.model, plan.learning_rate, MAX_GRAD_NORM, runtime, plan.muon_rate)
        self.batches = list(itertools.islice(_batches(plan), plan.steps))

    def step(self) -> dict[str, float]:
        plan, done = self.plan, self.steps
        metrics = plan.add_gradient(self.scorer, self.batches[done], self.optimizer.backward)
        rising = done / plan.warmup_steps if done < plan.warmup_steps else math.inf
        norm = self.optimizer.step(min(rising, (plan.steps - done) / (plan.steps - plan.warmup_steps)))
        self.steps += 1
        check_step(self.divergence, self.steps, norm)
        return metrics

    def state_dict(self) -> Record:
        return self.optimizer.state_dict() | {"step": self.steps}

    def load_state_dict(self, state: Record) -> None:
        self.optimizer.load_state_dict(state)
        self.steps = state["step"]


def check_step(divergence: DivergenceCheck, step: int, gradient_norm: float) -> None:
    """Warns of a step that was skipped, and raises a UserError if SFT has diverged."""
    if not math.isfinite(gradient_norm):
        log.warning("A step's gradient is not finite, so the weights are left as they were.")
    divergence.after_step(step, gradient_norm)


def _batches(plan: SftPlan) -> Iterator[list[int]]:
    for epoch in itertools.count():
        order = torch.randperm(len(plan.examples), generator=torch.Generator().manual_seed(plan.seed + epoch))
        yield from (batch.tolist() for batch in order.split(plan.examples_per_step))
