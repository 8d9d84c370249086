"""Foresight Policy Optimization (Wang et al., arXiv 2604.13592): PPO, plus a look ahead to the counterpart's reply.

Let k be a turn, m the counterpart's next turn, r a turn's probability ratio and O = min(r A, clip(r) A) its PPO
objective. The published update is

    theta += alpha * (grad O_k  -  beta grad KL  +  eta (O_k grad r_m)^T (grad r_k grad O_m))

The mixed derivative is an outer product, so no Hessian is needed: the last term is eta F_k grad r_k, with

    F_k = O_k <grad r_m, grad O_m> = O_k A_m r_m^2 ||grad mean log p_m||^2,      or 0 if m is clipped.

    alpha  train.learning_rate      O_k, O_m  Surrogate.value      m  next_replies
    beta   train.beta               A_m       Surrogate.advantage  F  reply_term
    eta    foresight.eta            r_m       Surrogate.ratio

We know the paper at second hand; docs/methods.md says what that leaves open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foresight.algorithms.base import Algorithm, ForesightTerm
from foresight.algorithms.baselines import RoleBaseline
from foresight.algorithms.grpo import GroupBaseline, Grpo
from foresight.algorithms.sample import Played, Sample, could_hear
from foresight.config.schema import Config


class ReplyTerm(ForesightTerm):
    """FoPO's term credits a turn with what the counterpart's reply to it was worth."""

    name = "reply"

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        reply_to = {
            turn: dialogue[m]
            for dialogue in dialogues
            for turn, m in zip(dialogue, next_replies(dialogue), strict=True)
            # Nothing is measured for a term that must be 0.
            if m is not None and turn.trained and self.signal(turn) and self.signal(dialogue[m])
        }
        norms = self.policy.squared_gradient_norms(list(dict.fromkeys(reply_to.values())), beside=list(reply_to))
        ratios = self.policy.ratios([*reply_to, *norms])
        surrogate = {turn: Surrogate(r, self.signal(turn), self.config.train.clip) for turn, r in ratios.items()}
        return {turn: reply_term(surrogate[turn], surrogate[reply], norms[reply]) for turn, reply in reply_to.items()}

    @classmethod
    def derivatives(cls, config: Config) -> str | None:
        return {"exact": "per-turn", "probes": "forward"}.get(config.foresight.norms)


class Fopo(Algorithm):
    """FoPO is SelfPlayPPO with the reply term."""

    baseline = RoleBaseline
    foresight = ReplyTerm


class GrFopo(Fopo):
    """GR-FoPO is FoPO with GRPO's group baseline."""

    name = "gr-fopo"
    baseline = GroupBaseline
    defaults = Grpo.defaults


@dataclass(frozen=True)
class Surrogate:
    """PPO's clipped objective at one turn."""

    ratio: float
    advantage: float
    clip: float

    @property
    def value(self) -> float:
        """Returns O = min(r A, clip(r) A)."""
        bounded = min(max(self.ratio, 1 - self.clip), 1 + self.clip)
        return min(self.ratio * self.advantage, bounded * self.advantage)

    @property
    def clipped(self) -> bool:
        """Tells whether the clip binds, so that O has no gradient."""
        return self.value != self.ratio * self.advantage


def reply_term(turn: Surrogate, reply: Surrogate, squared_norm: float) -> float:
    """Returns F_k, given the squared norm of the gradient of the reply's mean log-prob."""
    return 0.0 if reply.clipped else turn.value * reply.advantage * reply.ratio**2 * squared_norm


def next_replies(turns: Sequence[Played]) -> list[int | None]:
    """Finds, for each turn of an episode, the next turn of another seat that could have heard it."""
    count = len(turns)
    return [next((m for m in range(k + 1, count) if could_hear(turns[m], turns[k])), None) for k in range(count)]
