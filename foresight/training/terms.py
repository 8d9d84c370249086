"""Each sample's raw foresight term: the formulas of credit/, with what they need measured on the model."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import torch

from foresight.algorithms.foresight import Surrogate, align_terms, lola_terms, lola_weights, next_replies, reply_term
from foresight.config.settings import ForesightSettings
from foresight.models.scoring import Scorer
from foresight.models.weights import Weights, trained_weights
from foresight.runtime import ranks
from foresight.training.loss import ratio
from foresight.training.norms import exact_norms, probed_norms
from foresight.training.samples import Sample, episodes_of
from foresight.training.slopes import slopes

Signal = Callable[[Sample], float]
"""What stands for A inside F."""


def foresight_terms(
    scorer: Scorer, samples: Sequence[Sample], clip: float, settings: ForesightSettings, seed: int
) -> list[float]:
    """At the current weights."""
    signal: Signal = attrgetter("advantage" if settings.signal == "advantages" else "turn.discounted_return")
    terms: dict[Sample, float] = {}
    if settings.eta and settings.term == "reply":
        terms = _reply(scorer, episodes_of(samples), signal, clip, settings, seed)
    elif settings.eta and settings.term == "align":
        terms = _align(episodes_of(samples), signal)
    elif settings.eta and settings.term == "lola":
        terms = _lola(scorer, episodes_of(samples), signal)
    return [terms.get(sample, 0.0) for sample in samples]


def _reply(
    scorer: Scorer,
    episodes: Sequence[list[Sample]],
    signal: Signal,
    clip: float,
    settings: ForesightSettings,
    seed: int,
) -> dict[Sample, float]:
    """Nothing is measured for a term that must be 0."""
    reply_to = {
        sample: episode[m]
        for episode in episodes
        for sample, m in zip(episode, next_replies(episode), strict=True)
        if m is not None and sample.weight and signal(sample) and signal(episode[m])
    }
    replies = list(dict.fromkeys(reply_to.values()))
    spans = [reply.span for reply in replies]
    exact = settings.norms == "exact"
    measured = exact_norms(scorer, spans) if exact else probed_norms(scorer, spans, settings.probes, seed)
    norm = {reply: found.squared_norm for reply, found in zip(replies, measured, strict=True)}
    mean_logprob = {reply: found.mean_logprob for reply, found in zip(replies, measured, strict=True)}
    openers = [sample for sample in reply_to if sample not in norm]
    for sample, logprobs in zip(openers, scorer.logprobs([sample.span for sample in openers]), strict=True):
        mean_logprob[sample] = logprobs.mean().item()
    log_ratios = [mean - sample.sampled.mean().item() for sample, mean in mean_logprob.items()]
    ratios = zip(mean_logprob, ratio(torch.tensor(log_ratios)).tolist(), strict=True)
    surrogate = {sample: Surrogate(its_ratio, signal(sample), clip) for sample, its_ratio in ratios}
    return {sample: reply_term(surrogate[sample], surrogate[reply], norm[reply]) for sample, reply in reply_to.items()}


def _align(episodes: Sequence[list[Sample]], signal: Signal) -> dict[Sample, float]:
    terms: dict[Sample, float] = {}
    for episode in episodes:
        terms.update(zip(episode, align_terms(episode, [*map(signal, episode)], episode[0].row.decay), strict=True))
    return terms


def _lola(scorer: Scorer, episodes: Sequence[list[Sample]], signal: Signal) -> dict[Sample, float]:
    worth: dict[Sample, float] = {}
    for episode in episodes:
        learners = {sample.role for sample in episode if sample.weight}
        worth.update(zip(episode, lola_weights(episode, [*map(signal, episode)], learners), strict=True))
    _, found = slopes(scorer, [sample.span for sample in worth], _gradient(scorer, worth))
    slope = {sample: len(sample.span) * of_mean for sample, of_mean in zip(worth, found.tolist(), strict=True)}
    terms: dict[Sample, float] = {}
    for episode in episodes:
        along = [slope[sample] / len(episodes) for sample in episode]
        terms.update(
            zip(episode, lola_terms(episode, [*map(signal, episode)], along, episode[0].row.decay), strict=True)
        )
    return terms


def _gradient(scorer: Scorer, worth: dict[Sample, float]) -> Weights:
    """Of the samples' log-probs, each times its worth."""
    weights, samples = trained_weights(scorer.model), [sample for sample in worth if worth[sample]]
    spans, total = [sample.span for sample in samples], {name: torch.zeros_like(w) for name, w in weights.items()}
    for pack in (pack for pack in scorer.packs(spans) if not pack.spare):
        scores = scorer.score(spans, pack)
        value = scores.logprobs.new_tensor([worth[samples[i]] for i in scores.members]) @ scores.sums(scores.logprobs)
        for name, part in zip(
            weights, torch.autograd.grad(value, [*weights.values()], materialize_grads=True), strict=True
        ):
            total[name] += part
    ranks.add_up_tensors(total.values())
    return total
