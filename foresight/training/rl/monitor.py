"""Watches an online run: saves sample games, validates the policy, and remembers its best weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foresight.config.settings import OnlineSettings
from foresight.episode import GAMES_FOLDER
from foresight.io import Record, write_json, write_models
from foresight.models.weights import Weights, for_first, master_weights
from foresight.records.manifest import VALIDATION
from foresight.runtime import log
from foresight.training.data.samples import with_credit
from foresight.training.rl.loop import Rollout


@dataclass
class Monitor:
    """Writes to `folder`. `measure` plays validation games with the model as it is, and returns the mean reward."""

    model: Any
    settings: OnlineSettings
    folder: Path
    measure: Callable[[Weights], float]  # given the weights that RL started from
    results: list[Record] = field(default_factory=list)
    best: Weights = field(default_factory=dict)

    def record(self, step: int, rollout: Rollout, last: bool) -> None:
        """Saves the step's games, if `online.record_every` says so."""
        if _is_due(self.settings.record_every, step, last):
            games = with_credit(rollout.episodes, rollout.samples)
            write_models(self.folder / GAMES_FOLDER / f"step-{step:06d}.jsonl", games)

    def validation_is_due(self, step: int, last: bool) -> bool:
        """Tells whether this step is to be validated, and has not been."""
        return _is_due(self.settings.validate_every, step, last) and self.results[-1]["step"] != step

    def validate(self, step: int, tokens: int, start: Weights) -> float:
        """Returns the mean reward on the validation games."""
        reward = self.measure(start)
        if self.settings.keep == "best" and all(reward >= earlier["reward"] for earlier in self.results):
            self.best = for_first(master_weights(self.model).items())
        self.results.append({"step": step, "generated_tokens": tokens, "reward": reward})
        return reward

    def finish(self, steps: int) -> Weights | None:
        """Records which step is kept. Returns its weights if validation chose it, and otherwise None."""
        kept, chooses = steps, self.settings.keep == "best" and bool(self.results)
        if chooses:
            kept = max(reversed(self.results), key=lambda found: found["reward"])["step"]
            log.info("Keeping step %d of %d, the best on validation games. The last is in last/.", kept, steps)
        write_json(self.folder / VALIDATION, {"kept_step": kept, "validations": self.results})
        return self.best if chooses else None


def _is_due(every: int, step: int, last: bool) -> bool:
    return every > 0 and (step % every == 0 or last)
