"""Validation during online RL, which also remembers the best weights so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foresight.io.files import Record, write_json
from foresight.io.manifest import VALIDATION
from foresight.models.weights import Weights, for_first, master_weights
from foresight.runtime.progress import log


@dataclass
class Validation:
    """This keeps the results of `measure`, which plays validation games with the model as it is."""

    model: Any
    measure: Callable[[Weights], float]  # given the weights that RL started from
    keep_best: bool
    results: list[Record] = field(default_factory=list)
    best: Weights = field(default_factory=dict)

    def run(self, step: int, tokens: int, start: Weights) -> float:
        """Returns the mean reward on the validation games."""
        reward = self.measure(start)
        if self.keep_best and all(reward >= earlier["reward"] for earlier in self.results):
            self.best = for_first(master_weights(self.model).items())
        self.results.append({"step": step, "generated_tokens": tokens, "reward": reward})
        return reward

    def finish(self, steps: int, folder: Path) -> Weights | None:
        """Writes down which step is kept, and returns its weights, or None for the model's present ones."""
        kept, chooses = steps, self.keep_best and bool(self.results)
        if chooses:
            kept = max(reversed(self.results), key=lambda found: found["reward"])["step"]
            log.info("Keeping step %d of %d, the best on validation games.", kept, steps)
        write_json(folder / VALIDATION, {"kept_step": kept, "validations": self.results})
        return self.best if chooses else None
