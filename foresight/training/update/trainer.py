"""The trainer: the one optimizer step that every algorithm takes, offline and online."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from foresight.algorithms.base import Loss, Parts
from foresight.algorithms.sample import Sample, dialogues_of
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.io import Record
from foresight.models.scoring import Scorer, Scores
from foresight.models.weights import Weights, current, snapshot, using_weights
from foresight.runtime import notice_once, ranks
from foresight.runtime.code_digest import is_users
from foresight.training.data.encode import Example
from foresight.training.data.samples import finite
from foresight.training.optim.zero import make_optimizer
from foresight.training.update.objective import per_turn, rescale, root_mean_square
from foresight.training.update.policy import TrainedPolicy, add_imitation_gradient


class Anchor:
    """A moving average of the trained weights, which starts at their present values."""

    def __init__(self, scorer: Scorer, rate: float) -> None:
        self.scorer, self.rate = scorer, rate
        # In bfloat16, a small step towards the policy would be rounded away.
        self.weights: Weights = {name: weight.float() for name, weight in snapshot(scorer.model).items()}

    def read(self, samples: Sequence[Sample]) -> None:
        """Gives each sample the anchor's log-probs as its reference."""
        with using_weights(self.scorer.model, self.weights):
            for sample, logprobs in zip(samples, self.scorer.logprobs([s.span for s in samples]), strict=True):
                sample.reference = logprobs

    @torch.no_grad()
    def follow(self) -> None:
        """Moves towards the policy's weights."""
        for name, weight in current(self.scorer.model).items():
            self.weights[name].lerp_(weight.to(self.weights[name]), self.rate)


class Trainer:
    """Trains a policy in place, on samples that have their advantages. It does not know which algorithm runs."""

    def __init__(self, policy: TrainedPolicy, parts: Parts, config: Config, rehearsal: Sequence[Example] = ()) -> None:
        """`rehearsal` holds the dialogues that `train.sft_mix` draws from."""
        self.policy, self.scorer, self.config, self.rehearsal = policy, policy.scorer, config, rehearsal
        self.foresight = parts.foresight(config, policy) if parts.foresight and config.foresight.eta else None
        self.losses = [loss(config, policy) for loss in parts.losses]
        settings = config.train
        rate, max_norm = settings.learning_rate, settings.max_grad_norm
        self.optimizer = make_optimizer(self.scorer.model, rate, max_norm, config.runtime, settings.muon_rate)
        self.anchor = Anchor(self.scorer, settings.anchor_rate) if settings.anchor_rate else None

    def step(self, batch: Sequence[Sample], seed: int = 0, progress: float = 0.0) -> dict[str, float]:
        """Takes one optimizer step, and returns its metrics. `progress` goes from 0 to 1 over the run."""
        began = time.perf_counter()
        if not any(sample.advantage for sample in batch):
            notice_once("In a step every advantage is 0, so its games teach nothing. Watch `advantage_size`.")
        if self.anchor:
            self.anchor.read(batch)
        metrics = self.add_gradient(batch, seed, progress)
        norm = self.optimizer.step(1 - self.config.train.learning_rate_decay * progress)
        if self.anchor:
            self.anchor.follow()
        speed = sum(len(sample.span) for sample in batch) / (time.perf_counter() - began)
        return metrics | {"grad_norm": norm, "tokens_per_second": speed}

    def add_gradient(self, batch: Sequence[Sample], seed: int = 0, progress: float = 0.0) -> dict[str, float]:
        """Adds the loss's gradient, a pack at a time. Means are over the whole batch, so packing changes nothing."""
        self.scorer.model.train()
        self.policy.begin_step(seed)
        metrics = self._assign_foresight(batch)

        # The extra losses' targets are packed with the samples, since they share the same prefixes.
        spans, targets = [sample.span for sample in batch], dict[Loss, range]()
        for loss in self.losses:
            first = len(spans)
            spans += loss.targets(dialogues_of(batch))
            targets[loss] = range(first, len(spans))

        totals: dict[str, float] = defaultdict(float)
        for pack in self.scorer.packs(spans):
            scores, counts = self.scorer.score(spans, pack), not pack.spare
            means = self._turn_means(scores, batch, progress) | _target_means(scores, targets)
            total = self._loss(means, progress) * counts
            self.optimizer.backward(total)
            means.pop("objective", None)
            for name, value in {"loss": total, **means}.items():
                totals[name] += value.item() * counts
        return metrics | ranks.add_up(totals) | self._rehearse(batch, seed)

    def _assign_foresight(self, batch: Sequence[Sample]) -> dict[str, float]:
        """Gives each sample its eta F, at the current weights."""
        found = self.foresight.terms(dialogues_of(batch)) if self.foresight else {}
        origin = f"{type(self.foresight).__name__}.terms"
        if not isinstance(found, Mapping) or not all(isinstance(key, Sample) for key in found):
            raise UserError(f"{origin} must return a dict from samples to numbers.")
        advantages, raw = [sample.advantage for sample in batch], [found.get(sample, 0.0) for sample in batch]
        if is_users(type(self.foresight)):  # one of ours overflows only with the gradient, whose step is then skipped
            raw = [finite(term, origin) for term in raw]
        terms = rescale(raw, advantages) if self.config.foresight.form == "rescaled" else raw
        for sample, term in zip(batch, terms, strict=True):
            sample.foresight = self.config.foresight.eta * term
        return {
            "advantage_size": root_mean_square(advantages),
            "raw_foresight_size": root_mean_square(raw),
            "foresight_size": root_mean_square([sample.foresight for sample in batch]),
        }

    def _turn_means(self, scores: Scores, batch: Sequence[Sample], progress: float) -> dict[str, Tensor]:
        """Returns this pack's part of each weighted mean over the batch's turns."""
        scores = _only(scores, range(len(batch)))
        if not scores.members:
            return {}
        samples, whole = [batch[member] for member in scores.members], sum(sample.weight for sample in batch)
        values = per_turn(scores, samples, self.config, with_entropy=self._entropy_weight(progress) > 0)
        for loss in self.losses:
            if (own := loss.per_turn(scores, samples)) is not None:
                if not isinstance(own, Tensor) or own.shape != (len(samples),) or not own.requires_grad:
                    name = type(loss).__name__
                    raise UserError(f"{name}.per_turn must return a differentiable value for each sample.")
                values[_logged_as(loss)] = own
        shares = scores.logprobs.new_tensor([sample.weight / whole for sample in samples])
        return {name: shares @ value for name, value in values.items()}

    def _loss(self, means: Mapping[str, Tensor], progress: float) -> Tensor:
        weights = {"kl": self.config.train.beta, "objective": -1.0, "entropy": -self._entropy_weight(progress)}
        weights |= {_logged_as(loss): loss.weight for loss in self.losses}
        first, *rest = (weight * means[name] for name, weight in weights.items() if name in means)
        return sum(rest, first)

    def _entropy_weight(self, progress: float) -> float:
        first, last = self.config.train.entropy, self.config.train.final_entropy
        return first if last is None else first + (last - first) * progress

    def _rehearse(self, batch: Sequence[Sample], seed: int) -> dict[str, float]:
        """Adds `train.sft_mix`'s gradient, on as many dialogues as the batch has episodes, at temperature 1."""
        if not self.config.train.sft_mix:
            return {}
        examples = Random(seed).sample(self.rehearsal, min(len(self.rehearsal), len(dialogues_of(batch))))
        untempered = Scorer(self.scorer.model, 1.0, self.scorer.budget)
        return add_imitation_gradient(untempered, examples, self.optimizer.backward, self.config.train.sft_mix)

    def state_dict(self) -> Record:
        """Returns the trained weights, Adam's state, the anchor, and what the algorithm's parts remember."""
        parts = filter(None, [self.foresight, *self.losses])
        anchor = {"anchor": self.anchor.weights} if self.anchor else {}
        return self.optimizer.state_dict() | anchor | {"parts": [part.state_dict() for part in parts]}

    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""
        self.optimizer.load_state_dict(state)
        if self.anchor:
            saved = state["anchor"]
            self.anchor.weights = {name: saved[name].to(now, copy=True) for name, now in self.anchor.weights.items()}
        for part, remembered in zip(filter(None, [self.foresight, *self.losses]), state["parts"], strict=False):
            part.load_state_dict(deepcopy(remembered))


def _logged_as(loss: Loss) -> str:
    return f"{loss.name}_loss"


def _target_means(scores: Scores, targets: Mapping[Loss, range]) -> dict[str, Tensor]:
    """Returns this pack's part of each loss's mean over its targets."""
    means = {}
    for loss, members in targets.items():
        own = _only(scores, members)
        if own.members:
            numbered = replace(own, members=[member - members.start for member in own.members])
            means[_logged_as(loss)] = loss.per_target(numbered).sum() / len(members)
    return means


def _only(scores: Scores, members: range) -> Scores:
    """Narrows a pack's scores to some of its spans."""
    kept = [member in members for member in scores.members]
    if all(kept):
        return scores
    tokens = torch.tensor(kept, device=scores.logprobs.device)[scores.owners]
    lengths = [length for length, keep in zip(scores.lengths, kept, strict=True) if keep]
    chosen = [member for member in scores.members if member in members]
    return Scores(chosen, lengths, scores.logprobs[tokens], scores.table, scores.lines[tokens])
