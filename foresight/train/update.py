"""The gradient of one optimizer step. Algorithms differ only in the advantages and foresight terms."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from foresight.credit.foresight import Surrogate, reply_term, rescale, root_mean_square
from foresight.models.scoring import Scorer, Scores
from foresight.settings import ForesightSettings, TrainSettings
from foresight.train.loss import clipped_objective, kl_estimate, ratio
from foresight.train.moves import Move
from foresight.train.norms import exact_norms, probed_norms


def add_policy_gradient(
    scorer: Scorer,
    moves: Sequence[Move],
    settings: TrainSettings,
    foresight: ForesightSettings,
    backward: Callable[[Tensor], None],
    seed: int = 0,
) -> dict[str, float]:
    """Means are weighted over all of `moves`, so the gradient does not depend on how they are packed."""
    advantages = [move.advantage for move in moves]
    metrics: dict[str, float] = defaultdict(float, advantage_size=root_mean_square(advantages))
    terms = [0.0] * len(moves)
    if foresight.term == "reply" and foresight.eta:
        terms = _reply_terms(scorer, moves, settings.clip, foresight, seed)
    metrics["raw_foresight_size"] = root_mean_square(terms)
    if foresight.form == "rescaled":
        terms = rescale(terms, advantages)
    terms = [foresight.eta * term for term in terms]
    metrics["foresight_size"] = root_mean_square(terms)

    spans, total = [move.span for move in moves], sum(move.weight for move in moves)
    for pack in scorer.packs(spans):
        scores = scorer.score(spans, pack)
        packed = [moves[member] for member in scores.members]
        bonus = scores.logprobs.new_tensor([terms[member] for member in scores.members])
        shares = scores.logprobs.new_tensor([move.weight / total for move in packed])
        per_turn = _per_turn(scores, packed, bonus, settings, foresight.form == "published")
        means = {name: shares @ values for name, values in per_turn.items()}
        loss = settings.beta * means["kl"] - means.pop("objective") - settings.entropy * means["entropy"]
        backward(loss)
        for name, value in {"loss": loss, **means}.items():
            metrics[name] += value.item()
    return dict(metrics)


def _per_turn(
    scores: Scores, moves: Sequence[Move], bonus: Tensor, settings: TrainSettings, bonus_outside_clip: bool
) -> dict[str, Tensor]:
    logprobs = scores.logprobs
    log_ratios = logprobs - torch.cat([move.sampled for move in moves]).to(logprobs.device)
    ratios = ratio(scores.means(log_ratios))
    advantages = logprobs.new_tensor([move.advantage for move in moves])
    if not bonus_outside_clip:
        advantages = advantages + bonus
    if settings.clip_per_token:
        objective, binds = clipped_objective(ratio(log_ratios), advantages[scores.owners], settings.clip)
        objective, binds = scores.means(objective), scores.means(binds.float())
    else:
        objective, binds = clipped_objective(ratios, advantages, settings.clip)
    with torch.set_grad_enabled(settings.entropy > 0):
        entropy = scores.means(scores.entropy())
    reference = torch.cat([move.reference for move in moves]).to(logprobs.device)
    return {
        "objective": objective + ratios * bonus if bonus_outside_clip else objective,
        "kl": scores.means(kl_estimate(logprobs, reference)),
        "entropy": entropy,
        "clip_share": binds.float(),
    }


def _reply_terms(
    scorer: Scorer, moves: Sequence[Move], clip: float, settings: ForesightSettings, seed: int
) -> list[float]:
    """Raw F for each move, at the current weights. Nothing is measured for a term that must be 0."""
    reply_to = {move: move.reply for move in moves if move.advantage and move.reply and move.reply.advantage}
    replies = list(dict.fromkeys(reply_to.values()))
    spans = [reply.span for reply in replies]
    exact = settings.norms == "exact"
    measured = exact_norms(scorer, spans) if exact else probed_norms(scorer, spans, settings.probes, seed)
    norm = {reply: found.squared_norm for reply, found in zip(replies, measured, strict=True)}
    mean_logprob = {reply: found.mean_logprob for reply, found in zip(replies, measured, strict=True)}
    openers = [move for move in reply_to if move not in norm]
    for move, logprobs in zip(openers, scorer.logprobs([move.span for move in openers]), strict=True):
        mean_logprob[move] = logprobs.mean().item()

    def surrogate(move: Move) -> Surrogate:
        return Surrogate(ratio(mean_logprob[move] - move.sampled.mean()).item(), move.advantage, clip)

    terms = {move: reply_term(surrogate(move), surrogate(reply), norm[reply]) for move, reply in reply_to.items()}
    return [terms.get(move, 0.0) for move in moves]
