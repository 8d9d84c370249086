"""ArCHer's critic: twin Q and V heads over whole utterances, with target copies and a replay buffer."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from foresight.algorithms.sample import Sample
from foresight.config.settings import CriticSettings
from foresight.io import Record
from foresight.models.scoring import Span

Features = Callable[[Sequence[Span]], Tensor]
"""[spans, 2, width]: the situation and the utterance, as a model that does not change reads them."""


class Heads(nn.Module):
    """The twin Q heads and the twin V heads."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.qs = nn.ModuleList(_head(2 * features, width) for _ in range(2))
        self.vs = nn.ModuleList(_head(features, width) for _ in range(2))

    def q(self, turns: Tensor) -> Tensor:
        """Returns both Q heads' values of each utterance in its situation."""
        return torch.cat([head(turns.flatten(1)) for head in self.qs], 1)

    def v(self, situations: Tensor) -> Tensor:
        """Returns both V heads' values of each situation."""
        return torch.cat([head(situations) for head in self.vs], 1)


def _head(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, 1))


class Critic:
    """The critic learns Q towards r + gamma V'(next situation), and V towards Q', where ' marks the target copies."""

    def __init__(self, features: Features, width: int, settings: CriticSettings, seed: int) -> None:
        self.features, self.settings = features, settings
        torch.manual_seed(seed)
        self.heads = Heads(width, settings.width)
        self.targets = copy.deepcopy(self.heads).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.heads.parameters(), settings.learning_rate, fused=True)
        self.generator = torch.Generator().manual_seed(seed)
        self.buffer: list[Tensor] = []  # turns, rewards, discounts and next situations

    def advantages(self, samples: Sequence[Sample]) -> list[float]:
        """Learns from these samples and the remembered ones, and then returns min Q - min V for each."""
        turns = self.features([sample.span for sample in samples])
        self._remember([turns, *_transitions(samples, turns)])
        for _ in range(math.ceil(self.settings.replays * len(samples) / self.settings.batch)):
            picks = torch.randint(len(self.buffer[0]), (self.settings.batch,), generator=self.generator)
            self._learn(*(column[picks] for column in self.buffer))
        with torch.no_grad():
            return (self.heads.q(turns).amin(1) - self.heads.v(turns[:, 0]).amin(1)).tolist()

    def _remember(self, new: list[Tensor]) -> None:
        room = max(self.settings.memory, len(new[0]))
        self.buffer = [torch.cat(pair)[-room:] for pair in zip(self.buffer, new, strict=True)] if self.buffer else new

    def _learn(self, turns: Tensor, rewards: Tensor, discounts: Tensor, following: Tensor) -> None:
        q_error = self.heads.q(turns) - (rewards + discounts * self.targets.v(following))
        v_error = self.heads.v(turns[:, 0]) - self.targets.q(turns)
        (q_error.square().mean() + v_error.square().mean()).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        for target, weight in zip(self.targets.parameters(), self.heads.parameters(), strict=True):
            target.lerp_(weight.detach(), self.settings.target_rate)

    def state_dict(self) -> Record:
        """Returns the heads, their optimizer and the replay buffer."""
        parts = {name: getattr(self, name).state_dict() for name in ("heads", "targets", "optimizer")}
        return parts | {"generator": self.generator.get_state(), "buffer": self.buffer}

    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""
        for name in ("heads", "targets", "optimizer"):
            getattr(self, name).load_state_dict(state[name])
        self.generator.set_state(state["generator"])
        self.buffer = state["buffer"]


def _transitions(samples: Sequence[Sample], turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns, from each turn to its seat's next, the reward, the discount (0 at the end) and the situation there."""
    index = {sample: i for i, sample in enumerate(samples)}
    following = [index[sample.next_turn or sample] for sample in samples]
    rewards, discounts = ([[sample.step_reward] for sample in samples], [[sample.discount] for sample in samples])
    return torch.tensor(rewards), torch.tensor(discounts), turns[following, 0]
