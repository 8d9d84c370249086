"""Gives samples their advantages, and remembers what a baseline carries from one batch of games to the next."""

from collections.abc import Sequence

from foresight.algorithms.baselines import Return, group_advantages, role_advantages, role_means, settle
from foresight.algorithms.branch import BranchValues
from foresight.config.settings import TrainSettings
from foresight.io.files import Record
from foresight.training.critic import Critic
from foresight.training.samples import Sample


class Baseline:
    def __init__(self, settings: TrainSettings, momentum: float = 0.0, critic: Critic | None = None) -> None:
        self.settings, self.momentum, self.critic = settings, momentum, critic
        self.means: dict[str, float] = {}

    def assign(self, samples: Sequence[Sample], branches: BranchValues | None = None) -> None:
        for sample, advantage in zip(samples, self._advantages(samples, branches), strict=True):
            sample.advantage = advantage

    def _advantages(self, samples: Sequence[Sample], branches: BranchValues | None) -> list[float]:
        returns = [
            Return(m.turn.discounted_return, f"{m.row.game}/{m.role}", m.row.group, m.round, m.weight > 0)
            for m in samples
        ]
        self.means = role_means(returns, self.means, self.momentum)
        match self.settings.baseline:
            case "none":
                return [turn.value for turn in returns]
            case "role":
                return role_advantages(returns, self.means)
            case "group":
                return group_advantages(returns, self.means, self.settings.group_deviation)
            case "branch":
                assert branches is not None
                return [settle(m.turn.discounted_return - branches[m.row.episode, m.turn.index]) for m in samples]
            case "critic":
                assert self.critic is not None
                return self.critic.advantages(samples)

    def state_dict(self) -> Record:
        return {"means": self.means, "critic": self.critic.state_dict() if self.critic else None}

    def load_state_dict(self, state: Record) -> None:
        self.means = state["means"]
        if self.critic:
            self.critic.load_state_dict(state["critic"])
