"""Each move's raw foresight term: the formulas of credit/, with what they need measured on the model."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import torch

from foresight import ranks
from foresight.credit.foresight import Surrogate, align_terms, lola_terms, lola_weights, next_replies, reply_term
from foresight.models.scoring import Scorer
from foresight.models.weights import Weights, trained_weights
from foresight.settings import ForesightSettings
from foresight.train.loss import ratio
from foresight.train.moves import Move, episodes_of
from foresight.train.norms import exact_norms, probed_norms
from foresight.train.slopes import slopes

Signal = Callable[[Move], float]
"""What stands for A inside F."""


def foresight_terms(
    scorer: Scorer, moves: Sequence[Move], clip: float, settings: ForesightSettings, seed: int
) -> list[float]:
    """At the current weights."""
    signal: Signal = attrgetter("advantage" if settings.signal == "advantages" else "turn.discounted_return")
    terms: dict[Move, float] = {}
    if settings.eta and settings.term == "reply":
        terms = _reply(scorer, episodes_of(moves), signal, clip, settings, seed)
    elif settings.eta and settings.term == "align":
        terms = _align(episodes_of(moves), signal)
    elif settings.eta and settings.term == "lola":
        terms = _lola(scorer, episodes_of(moves), signal)
    return [terms.get(move, 0.0) for move in moves]


def _reply(
    scorer: Scorer, episodes: Sequence[list[Move]], signal: Signal, clip: float, settings: ForesightSettings, seed: int
) -> dict[Move, float]:
    """Nothing is measured for a term that must be 0."""
    reply_to = {
        move: episode[m]
        for episode in episodes
        for move, m in zip(episode, next_replies(episode), strict=True)
        if m is not None and move.weight and signal(move) and signal(episode[m])
    }
    replies = list(dict.fromkeys(reply_to.values()))
    spans = [reply.span for reply in replies]
    exact = settings.norms == "exact"
    measured = exact_norms(scorer, spans) if exact else probed_norms(scorer, spans, settings.probes, seed)
    norm = {reply: found.squared_norm for reply, found in zip(replies, measured, strict=True)}
    mean_logprob = {reply: found.mean_logprob for reply, found in zip(replies, measured, strict=True)}
    openers = [move for move in reply_to if move not in norm]
    for move, logprobs in zip(openers, scorer.logprobs([move.span for move in openers]), strict=True):
        mean_logprob[move] = logprobs.mean().item()
    log_ratios = [mean - move.sampled.mean().item() for move, mean in mean_logprob.items()]
    ratios = zip(mean_logprob, ratio(torch.tensor(log_ratios)).tolist(), strict=True)
    surrogate = {move: Surrogate(its_ratio, signal(move), clip) for move, its_ratio in ratios}
    return {move: reply_term(surrogate[move], surrogate[reply], norm[reply]) for move, reply in reply_to.items()}


def _align(episodes: Sequence[list[Move]], signal: Signal) -> dict[Move, float]:
    terms: dict[Move, float] = {}
    for episode in episodes:
        terms.update(zip(episode, align_terms(episode, [*map(signal, episode)], episode[0].row.decay), strict=True))
    return terms


def _lola(scorer: Scorer, episodes: Sequence[list[Move]], signal: Signal) -> dict[Move, float]:
    worth: dict[Move, float] = {}
    for episode in episodes:
        learners = {move.role for move in episode if move.weight}
        worth.update(zip(episode, lola_weights(episode, [*map(signal, episode)], learners), strict=True))
    _, found = slopes(scorer, [move.span for move in worth], _gradient(scorer, worth))
    slope = {move: len(move.span) * of_mean for move, of_mean in zip(worth, found.tolist(), strict=True)}
    terms: dict[Move, float] = {}
    for episode in episodes:
        along = [slope[move] / len(episodes) for move in episode]
        terms.update(
            zip(episode, lola_terms(episode, [*map(signal, episode)], along, episode[0].row.decay), strict=True)
        )
    return terms


def _gradient(scorer: Scorer, worth: dict[Move, float]) -> Weights:
    """Of the moves' log-probs, each times its worth."""
    weights, moves = trained_weights(scorer.model), [move for move in worth if worth[move]]
    spans, total = [move.span for move in moves], {name: torch.zeros_like(w) for name, w in weights.items()}
    for pack in (pack for pack in scorer.packs(spans) if not pack.spare):
        scores = scorer.score(spans, pack)
        value = scores.logprobs.new_tensor([worth[moves[i]] for i in scores.members]) @ scores.sums(scores.logprobs)
        for name, part in zip(
            weights, torch.autograd.grad(value, [*weights.values()], materialize_grads=True), strict=True
        ):
            total[name] += part
    ranks.add_up_tensors(total.values())
    return total
