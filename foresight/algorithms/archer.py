"""ArCHer (Zhou et al., arXiv 2402.19446): a critic that values whole utterances gives the advantage.

    A_k = min Q(situation, utterance) - min V(situation)

The minima are over twin heads, which are in critic.py. docs/methods.md lists where this departs from the paper.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foresight.algorithms.base import Algorithm, Baseline
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.io import Record

if TYPE_CHECKING:
    from foresight.training.update.policy import ReferencePolicy


class CriticBaseline(Baseline):
    """The critic first learns from the new turns and the remembered ones, and then values the new ones."""

    name = section = "critic"

    def __init__(self, config: Config, reference: "ReferencePolicy") -> None:
        from foresight.algorithms.critic import Critic  # PyTorch, which naming an algorithm must not load

        super().__init__(config, reference)
        self.critic = Critic(reference.features, reference.width, config.critic, config.seed)

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        return self.critic.advantages(samples)

    def state_dict(self) -> Record:
        return {"critic": self.critic.state_dict()}

    def load_state_dict(self, state: Record) -> None:
        self.critic.load_state_dict(state["critic"])


class Archer(Algorithm):
    """ArCHer has the critic for its baseline, and no foresight."""

    baseline = CriticBaseline
