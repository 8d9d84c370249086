"""The holding loss: roles that are not being trained stay as the frozen partner plays them.

One set of weights plays every role, so training the speaker alone also moves the listener, and nothing moves it back.

    L = the mean over the other roles' turns of the sum over their tokens of exp(d) - d - 1,   d = log p - log p_frozen

On the frozen partner's own turns that estimates KL(frozen || policy). Unlike cross-entropy on those turns, it has no
gradient, and so adds no noise, while the two agree.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foresight.algorithms.base import Loss
from foresight.algorithms.sample import Sample, trained_roles

if TYPE_CHECKING:
    from torch import Tensor

    from foresight.models.scoring import Scores, Span

_LARGEST_DIFFERENCE = 20.0  # keeps exp finite


class HoldLoss(Loss):
    """Reads one play of each instance, twice more: with the frozen partner's weights and with the policy's."""

    name = "hold"
    asks_frozen_partner = True

    @property
    def weight(self) -> float:
        return self.config.train.hold

    def targets(self, dialogues: Sequence[Sequence[Sample]]) -> Sequence["Span"]:
        trained = trained_roles(dialogues)
        one_of_each = {dialogue[0].group: dialogue for dialogue in dialogues}.values()
        spans = [turn.span for dialogue in one_of_each for turn in dialogue if (turn.game, turn.role) not in trained]
        self.frozen_logprobs = self.policy.frozen_logprobs(spans)
        return spans

    def per_target(self, scores: "Scores") -> "Tensor":
        frozen = [logprob for target in scores.members for logprob in self.frozen_logprobs[target].tolist()]
        difference = (scores.logprobs - scores.logprobs.new_tensor(frozen)).clamp(max=_LARGEST_DIFFERENCE)
        return scores.sums(difference.expm1() - difference)
