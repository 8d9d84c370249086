"""Magnetic mirror descent (after Sokota et al., arXiv 2206.05825): policy gradient, tied to a slowly moving anchor.

In a zero-sum game plain policy gradient circles the equilibrium. A strong KL to an anchor damps the circling, but also
holds the policy near the anchor. So the anchor follows the policy, slowly:

    loss    = -O_k + beta KL(policy || anchor)               beta = train.beta
    anchor += rate * (weights - anchor)   after each step    rate = train.anchor_rate

The paper moves its anchor among policies, and we move it among weights; training/update/trainer.py does that.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from foresight.algorithms.base import Algorithm
from foresight.algorithms.grpo import GroupBaseline


class Magnet(Algorithm):
    """GRPO with a strong KL to a moving anchor. Any algorithm can have one, by these two settings."""

    baseline = GroupBaseline
    defaults: ClassVar[Mapping[str, Any]] = {"train.beta": 0.5, "train.anchor_rate": 0.005}
