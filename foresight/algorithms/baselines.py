"""The simplest baselines: none at all, and each role's mean return."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from foresight.algorithms.base import Baseline
from foresight.algorithms.sample import Sample
from foresight.io import Record


class NoBaseline(Baseline):
    """A turn's advantage is its return, as in SPAG."""

    name = "none"

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        return [sample.discounted_return for sample in samples]


class RoleBaseline(Baseline):
    """A turn's advantage is its return less the learner's mean return in that role: online, a moving average."""

    name = "role"
    means: Mapping[str, float] = {}

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        self.means = role_means(samples, self.means, self.config.online.baseline_momentum)
        return [settle(sample.discounted_return - self.means.get(_role(sample), 0.0)) for sample in samples]

    def state_dict(self) -> Record:
        return {"means": dict(self.means)}

    def load_state_dict(self, state: Record) -> None:
        self.means = state["means"]


def role_means(samples: Sequence[Sample], earlier: Mapping[str, float], momentum: float) -> dict[str, float]:
    """Returns the learner's mean return in each role, as a moving average that goes on from `earlier`."""
    by_role: dict[str, list[float]] = defaultdict(list)
    for sample in samples:
        if sample.trained:
            by_role[_role(sample)].append(sample.discounted_return)
    latest = {role: fmean(values) for role, values in by_role.items()}
    return {**earlier} | {role: mean + momentum * (earlier.get(role, mean) - mean) for role, mean in latest.items()}


def _role(sample: Sample) -> str:
    return f"{sample.game}/{sample.role}"


def settle(advantage: float) -> float:
    """Rounds a tiny advantage to 0, or Adam would scale the rounding of equal returns up into a signal."""
    return advantage if abs(advantage) > 1e-12 else 0.0
