"""What can be measured on the policy in training and on its reference, and the loss by which it imitates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from foresight.algorithms.sample import Sample
from foresight.config.settings import ForesightSettings
from foresight.games import Task
from foresight.models.chat import Chat
from foresight.models.roles import activate, parted
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import Weights, all_trained, using_weights
from foresight.runtime import ranks
from foresight.training.data.encode import Example, secret_spans
from foresight.training.gradients.norms import Measured, exact_norms, logit_norms, probed_norms, slopes
from foresight.training.gradients.own_token_norms import own_token_norms
from foresight.training.update.objective import kl_estimate, ratio

_ESTIMATES = {"own-tokens": own_token_norms, "logits": logit_norms}  # which read a turn's row once for all its turns


class TrainedPolicy:
    """Measures the policy at its current weights. The processes share the work, and all get the whole answer."""

    def __init__(self, scorer: Scorer, settings: ForesightSettings, task: Task, chat: Chat) -> None:
        self.scorer, self.settings, self.task, self.chat = scorer, settings, task, chat
        self.frozen: Weights = {}  # the frozen partner's, where they are not the policy's own
        self.begin_step(0)

    def begin_step(self, seed: int) -> None:
        """Forgets what was measured at earlier weights. `seed` is for any random draw of this optimizer step."""
        self.seed = seed
        self._mean_logprobs: dict[Sample, float] = {}

    def logprobs(self, spans: Sequence[Span]) -> list[Tensor]:
        """Returns the log-probs of each span's tokens, without gradients."""
        return self.scorer.logprobs(spans)

    def frozen_logprobs(self, spans: Sequence[Span]) -> list[Tensor]:
        """Returns the same under the frozen partner's weights."""
        with using_weights(self.scorer.model, self.frozen):
            return self.logprobs(spans)

    def secret_spans(self, dialogues: Sequence[Sequence[Sample]]) -> dict[Sample, Span]:
        """Returns, for each turn of a seat that has to work out the game's secret, a side branch that names it."""
        found: dict[Sample, Span] = {}
        for dialogue in dialogues:
            if episode := dialogue[0].episode:
                turns = {turn.index: turn for turn in dialogue}
                spans = secret_spans(self.task, self.chat, episode, {index: turn.span for index, turn in turns.items()})
                found |= {turns[index]: span for index, span in spans.items()}
        return found

    def beliefs(self, dialogues: Sequence[Sequence[Sample]]) -> dict[Sample, float]:
        """Returns, for each such turn, the log-prob that the seat gives the secret.

        The policy answers for its own seats, and the frozen partner for every other player.
        """
        spans, found = self.secret_spans(dialogues), dict[Sample, float]()
        for trained, read in ((True, self.logprobs), (False, self.frozen_logprobs)):
            if turns := [turn for turn in spans if turn.trained == trained]:
                logprobs = read([spans[turn] for turn in turns])
                found.update(zip(turns, (float(tokens.sum()) for tokens in logprobs), strict=True))
        for turn, belief in found.items():
            turn.belief = belief
        return found

    def ratios(self, samples: Sequence[Sample]) -> dict[Sample, float]:
        """Returns each sample's ratio r: its mean token's probability now, over that when it was sampled."""
        unread = [sample for sample in dict.fromkeys(samples) if sample not in self._mean_logprobs]
        for sample, logprobs in zip(unread, self.logprobs([sample.span for sample in unread]), strict=True):
            self._mean_logprobs[sample] = fmean(logprobs.tolist())
        log_ratios = [self._mean_logprobs[sample] - fmean(sample.sampled.tolist()) for sample in samples]
        return dict(zip(samples, ratio(torch.tensor(log_ratios)).tolist(), strict=True))

    def squared_gradient_norms(self, samples: Sequence[Sample], beside: Sequence[Sample] = ()) -> dict[Sample, float]:
        """Returns the squared norm of the gradient of each sample's mean log-prob, as `foresight.norms` says.

        Name `beside` them any samples whose `ratios` you will ask for next, and the same pass may read those too.
        """
        read = list(dict.fromkeys([*samples, *beside])) if self.settings.norms in _ESTIMATES else samples
        found: dict[Sample, Measured] = {}
        for _, own in self._by_role(read):
            found.update(zip(own, self._measure([sample.span for sample in own]), strict=True))
        self._mean_logprobs |= {sample: one.mean_logprob for sample, one in found.items()}
        return {sample: found[sample].squared_norm for sample in samples}

    def _by_role(self, samples: Sequence[Sample]) -> Iterator[tuple[str, list[Sample]]]:
        """Yields the samples that each set of weights reads, while that set is active."""
        for role, indices in self.scorer.by_role([sample.span for sample in samples]).items():
            activate(self.scorer.model, role)
            yield role, [samples[index] for index in indices]

    def _measure(self, spans: Sequence[Span]) -> list[Measured]:
        if self.settings.norms == "probes":
            return probed_norms(self.scorer, spans, self.settings.probes, self.seed)
        return _ESTIMATES.get(self.settings.norms, exact_norms)(self.scorer, spans)

    def gradient(self, worth: Mapping[Sample, float]) -> Weights:
        """Returns the gradient of the sum of the samples' log-probs, each times its worth."""
        weights, samples = all_trained(self.scorer.model), [sample for sample in worth if worth[sample]]
        spans, total = [sample.span for sample in samples], {name: torch.zeros_like(w) for name, w in weights.items()}
        for pack in (pack for pack in self.scorer.packs(spans) if not pack.spare):
            scores = self.scorer.score(spans, pack)
            factors = scores.logprobs.new_tensor([worth[samples[member]] for member in scores.members])
            value = factors @ scores.sums(scores.logprobs)
            parts = torch.autograd.grad(value, [*weights.values()], materialize_grads=True)
            for name, part in zip(weights, parts, strict=True):
                total[name] += part
        ranks.add_up_tensors(total.values())
        return total

    def slopes(self, samples: Sequence[Sample], direction: Weights) -> dict[Sample, float]:
        """Returns how fast each sample's log-prob grows as the trained weights move in this direction."""
        found: dict[Sample, float] = {}
        for role, own in self._by_role(samples):
            _, of_means = slopes(self.scorer, [sample.span for sample in own], parted(direction)[role])
            found |= {sample: len(sample.span) * slope for sample, slope in zip(own, of_means.tolist(), strict=True)}
        return found


@dataclass(frozen=True)
class ReferencePolicy:
    """Reads turns with the policy that RL started from, which never changes."""

    open: Callable[[], AbstractContextManager[Scorer]]  # loads it, or swaps its weights in

    @property
    def width(self) -> int:
        """Returns the size of a hidden state."""
        with self.open() as scorer:
            return scorer.model.config.get_text_config().hidden_size

    def features(self, spans: Sequence[Span]) -> Tensor:
        """Returns [spans, 2, width]: the last hidden state before each reply, and the mean state over the reply."""
        with self.open() as scorer:
            return scorer.features(spans)


def add_imitation_gradient(
    scorer: Scorer,
    examples: Sequence[Example],
    backward: Callable[[Tensor], None],
    scale: float = 1.0,
    kl: float = 0.0,
    reference: Sequence[Tensor] = (),
) -> dict[str, float]:
    """Adds the gradient of the mean loss over all the examples' tokens. `reference` has one entry for each span."""
    spans = [span for example in examples for span in example.spans]
    weights = [example.weight for example in examples for _ in example.spans]
    total = sum(weight * len(span) for weight, span in zip(weights, spans, strict=True))
    metrics = {"cross_entropy": 0.0} | ({"kl": 0.0} if kl else {})
    for pack in scorer.packs(spans):
        scores = scorer.score(spans, pack)
        shares = scores.logprobs.new_tensor([weights[member] / total for member in scores.members]) * (not pack.spare)
        loss = -shares @ scores.sums(scores.logprobs)
        metrics["cross_entropy"] += loss.item()
        if kl:
            anchor = torch.cat([reference[member] for member in scores.members]).to(loss.device)
            divergence = shares @ scores.sums(kl_estimate(scores.logprobs, anchor))
            metrics["kl"] += divergence.item()
            loss = loss + kl * divergence
        backward(scale * loss)
    return ranks.add_up(metrics)
