"""The one loop of RL. Offline and online differ only in where a step's games come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import fmean

from foresight.algorithms.sample import Sample
from foresight.episode import Episode
from foresight.io import Record
from foresight.runtime import load_function, log, ranks
from foresight.training.data.samples import with_credit
from foresight.training.loop import DivergenceCheck, TrainingLoop
from foresight.training.rl.callbacks import Step
from foresight.training.rl.diagnostics import game_metrics
from foresight.training.update.trainer import Trainer

_PROBED = 4  # replies, which are read again after each step


@dataclass(frozen=True)
class Rollout:
    """One step's games, as batches that are ready to train on."""

    episodes: list[Episode]
    batches: list[tuple[list[Sample], int]]  # one for each optimizer step, with its seed
    metrics: dict[str, float]

    @property
    def samples(self) -> list[Sample]:
        """Lists the trained samples, each once."""
        return list(dict.fromkeys(sample for batch, _ in self.batches for sample in batch))


class RolloutSource(ABC):
    """Supplies each step's rollout, and sets the run's budget."""

    title: str
    unit = "step"
    budget: int

    def spent(self, steps: int) -> int:
        """Returns how much of the budget is gone after so many steps."""
        return steps

    def begin(self) -> None:  # noqa: B027
        """Runs before the first step."""

    def end(self) -> None:  # noqa: B027
        """Runs when the loop is left."""

    @abstractmethod
    def rollout(self, step: int) -> Rollout:
        """Returns the games of this step, counted from 1."""

    def after_update(self, step: int, rollout: Rollout, metrics: dict[str, float], last: bool) -> dict[str, float]:
        """Returns the metrics to log. If a callback then stops the run, it is called again with `last` true."""
        return metrics

    @abstractmethod
    def state_dict(self) -> Record:
        """Returns what the source remembers from step to step."""

    @abstractmethod
    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""


class RlLoop(TrainingLoop):
    """Each step takes games from the source, updates the policy on them, and calls the callbacks."""

    shown = ("reward", "kl")

    def __init__(self, trainer: Trainer, source: RolloutSource) -> None:
        self.trainer, self.source, self.model = trainer, source, trainer.scorer.model
        self.title, self.unit, self.budget = source.title, source.unit, source.budget
        self.callbacks = [load_function(f, "train.callbacks", "step") for f in trainer.config.train.callbacks]
        self.stopped = False  # by a callback
        self.divergence = DivergenceCheck(trainer.scorer, "train.learning_rate")

    @property
    def spent(self) -> int:
        return self.source.spent(self.steps)

    @property
    def finished(self) -> bool:
        return self.stopped or super().finished

    def begin(self) -> None:
        self.source.begin()

    def end(self) -> None:
        self.source.end()

    def step(self) -> dict[str, float]:
        progress = self.spent / max(1, self.budget - 1)
        self.steps += 1
        rollout, updates = self.source.rollout(self.steps), []
        for batch, seed in rollout.batches:
            updates.append(self.trainer.step(batch, seed, progress))
            self.divergence.after_step(self.steps, updates[-1]["grad_norm"])
        names = dict.fromkeys(name for update in updates for name in update)
        means = {name: fmean(update[name] for update in updates if name in update) for name in names}
        means |= {"policy_shift": self._shift(rollout.samples[:_PROBED])} if rollout.batches else {}
        played = game_metrics(rollout.episodes, rollout.samples)
        metrics = self.source.after_update(self.steps, rollout, played | means | rollout.metrics, self.finished)
        if self.callbacks:
            metrics, self.stopped = ranks.from_first(lambda: self._call_back(rollout, metrics))
        return self.source.after_update(self.steps, rollout, metrics, last=True) if self.stopped else metrics

    def _shift(self, samples: Sequence[Sample]) -> float:
        """Returns how far a token's log-prob is from the sampler's. Weights that have blown up are caught here."""
        now = self.divergence.probe(self.steps, [sample.span for sample in samples])
        return fmean(float((new - sample.sampled).abs().mean()) for new, sample in zip(now, samples, strict=True))

    def _call_back(self, rollout: Rollout, metrics: dict[str, float]) -> tuple[dict[str, float], bool]:
        step = Step(self.steps, metrics, list(with_credit(rollout.episodes, rollout.samples)))
        for callback in self.callbacks:
            callback(step)
        if step.stopped:
            log.info("A callback has stopped the run after step %d.", self.steps)
        return step.metrics, step.stopped

    def state_dict(self) -> Record:
        parts = {"trainer": self.trainer.state_dict(), "source": self.source.state_dict()}
        return parts | {"step": self.steps, "stopped": self.stopped}

    def load_state_dict(self, state: Record) -> None:
        self.steps, self.stopped = state["step"], state["stopped"]
        self.trainer.load_state_dict(state["trainer"])
        self.source.load_state_dict(deepcopy(state["source"]))
