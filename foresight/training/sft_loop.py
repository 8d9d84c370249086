"""What SFT is to do, and its loop for several processes."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from foresight.config.settings import RuntimeSettings
from foresight.io.files import Record
from foresight.models.scoring import Scorer
from foresight.runtime import stopping
from foresight.runtime.progress import MetricsLog, progress_bar
from foresight.training.encode import Example
from foresight.training.imitation import add_imitation_gradient
from foresight.training.state import SavedState
from foresight.training.zero import make_optimizer

MAX_GRAD_NORM = 1.0


@dataclass(frozen=True)
class SftPlan:
    examples: Sequence[Example]
    steps: int
    examples_per_step: int
    learning_rate: float
    seed: int
    kl: float = 0.0
    reference: Sequence[Tensor] = ()  # for each span of each example, if `kl` is not 0

    @property
    def warmup_steps(self) -> int:
        return self.steps // 20

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(example.spans) for example in self.examples)]

    def add_gradient(self, scorer: Scorer, picks: Sequence[int], backward: Callable[[Tensor], None]) -> Record:
        began, examples = time.perf_counter(), [self.examples[i] for i in picks]
        reference = [r for i in picks for r in self.reference[self._starts[i] : self._starts[i + 1]]]
        metrics = add_imitation_gradient(scorer, examples, backward, kl=self.kl, reference=reference)
        tokens = sum(len(span) for example in examples for span in example.spans)
        return metrics | {"tokens_per_second": tokens / (time.perf_counter() - began)}


def teach_together(scorer: Scorer, plan: SftPlan, runtime: RuntimeSettings, folder: Path, work: Path) -> None:
    """SFTTrainer's batches, schedule and result. It would split rows among the processes, and we split packs."""
    optimizer = make_optimizer(scorer.model, plan.learning_rate, MAX_GRAD_NORM, runtime)
    saved, done = SavedState(work, runtime.save_seconds), 0
    if state := saved.load():
        optimizer.load_state_dict(state)
        done = state["step"]
    metrics_log = MetricsLog(folder, done)
    with progress_bar("imitate", plan.steps, "step", done) as bar, stopping.deferred():
        for step, picks in itertools.islice(enumerate(_batches(plan)), done, plan.steps):
            metrics = plan.add_gradient(scorer, picks, optimizer.backward)
            rising = step / plan.warmup_steps if step < plan.warmup_steps else math.inf
            optimizer.step(min(rising, (plan.steps - step) / (plan.steps - plan.warmup_steps)))
            metrics_log.write(step + 1, metrics)
            saved.save_if_due(optimizer.state_dict, step=step + 1)
            bar.set_postfix(loss=metrics["cross_entropy"], refresh=False)
            bar.update()


def _batches(plan: SftPlan) -> Iterator[list[int]]:
    for epoch in itertools.count():
        order = torch.randperm(len(plan.examples), generator=torch.Generator().manual_seed(plan.seed + epoch))
        yield from (batch.tolist() for batch in order.split(plan.examples_per_step))
