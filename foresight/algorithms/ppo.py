"""SelfPlayPPO: PPO's clipped objective on whole turns, with one policy in every seat.

    A_k = G_k - b(role of k)

G_k is the turn's discounted return, and b the mean return of that role. There is no value network.
"""

from foresight.algorithms.base import Algorithm
from foresight.algorithms.baselines import RoleBaseline


class Ppo(Algorithm):
    """SelfPlayPPO has the role baseline and no foresight."""

    baseline = RoleBaseline
