"""The optimizer step that every algorithm takes, offline and online."""

import math
import time
from collections.abc import Sequence
from random import Random
from statistics import fmean

import torch

from foresight.config.settings import ForesightSettings, RuntimeSettings, TrainSettings
from foresight.errors import UserError
from foresight.models.loading import precision_of
from foresight.models.scoring import Scorer
from foresight.runtime.progress import log, notice_once
from foresight.training.encode import Example
from foresight.training.imitation import add_imitation_gradient
from foresight.training.samples import Sample
from foresight.training.update import add_policy_gradient
from foresight.training.zero import make_optimizer

GAP_LIMITS = {"float32": 1e-3, "bfloat16": 0.1}  # on the mean difference of a token's log-prob
_GAP_SAMPLE = 16  # turns
_ONE_PROCESS = RuntimeSettings()


class Trainer:
    def __init__(
        self,
        scorer: Scorer,
        settings: TrainSettings,
        foresight: ForesightSettings,
        rehearsal: Sequence[Example] = (),
        runtime: RuntimeSettings = _ONE_PROCESS,
    ) -> None:
        """`rehearsal` is what `sft_mix` draws from."""
        self.scorer, self.settings, self.foresight, self.rehearsal = scorer, settings, foresight, rehearsal
        self.optimizer = make_optimizer(scorer.model, settings.learning_rate, settings.max_grad_norm, runtime)

    def step(self, samples: Sequence[Sample], seed: int = 0, progress: float = 0.0) -> dict[str, float]:
        """`progress` goes from 0 to 1 over the run."""
        began = time.perf_counter()
        if not any(sample.advantage for sample in samples):
            notice_once("In a step every advantage is 0, so its games teach nothing. Watch `advantage_size`.")
        metrics = self.add_gradient(samples, seed, progress)
        norm = self.optimizer.step(1 - self.settings.learning_rate_decay * progress)
        if not math.isfinite(norm):
            log.warning("A step's gradient is not finite, so the weights are left as they were.")
        speed = sum(len(sample.span) for sample in samples) / (time.perf_counter() - began)
        return rewards(samples) | metrics | {"grad_norm": norm, "tokens_per_second": speed}

    def add_gradient(self, samples: Sequence[Sample], seed: int = 0, progress: float = 0.0) -> dict[str, float]:
        self.scorer.model.train()
        first, last, backward = self.settings.entropy, self.settings.final_entropy, self.optimizer.backward
        entropy = first if last is None else first + (last - first) * progress
        settings = self.settings.model_copy(update={"entropy": entropy})
        metrics = add_policy_gradient(self.scorer, samples, settings, self.foresight, backward, seed)
        if settings.sft_mix:
            count = min(len(self.rehearsal), len({sample.row.episode for sample in samples}))
            examples = Random(seed).sample(self.rehearsal, count)
            untempered = Scorer(self.scorer.model, 1.0, self.scorer.budget)
            metrics |= add_imitation_gradient(untempered, examples, backward, settings.sft_mix)
        return metrics


def sampler_gap(scorer: Scorer, samples: Sequence[Sample]) -> float:
    """How far the trainer's log-probs are from the sampler's. Too far, and the ratios would be meaningless."""
    samples = samples[:_GAP_SAMPLE]
    ours = torch.cat(scorer.logprobs([sample.span for sample in samples]))
    gap = (ours - torch.cat([sample.sampled for sample in samples])).abs().mean().item()
    limit = max(GAP_LIMITS[name] for name in {precision_of(scorer.model), *(m.row.precision for m in samples)})
    if not gap <= limit:
        raise UserError(
            f"Before any update, the trainer's log-probs differ from the sampler's by {gap:.2g} a token; the "
            f"limit is {limit}. The games were not sampled from these weights at this temperature: make them again. "
            "A vLLM server needs --logprobs-mode processed_logprobs."
        )
    return gap


def rewards(samples: Sequence[Sample]) -> dict[str, float]:
    seats = {(sample.row.episode, sample.row.role): sample.row.reward for sample in samples}
    roles = sorted({role for _, role in seats})
    by_role = {f"reward_{role}": fmean(r for (_, its), r in seats.items() if its == role) for role in roles}
    return {"reward": fmean(seats.values()), **by_role}
