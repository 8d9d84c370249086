"""The online loop: steps of the learner in its league, until the budget is spent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from foresight.config.settings import OnlineSettings
from foresight.episode import GAMES_FOLDER
from foresight.io.files import Record, write_json, write_models
from foresight.models.weights import Weights, assign, snapshot
from foresight.runtime import stopping
from foresight.runtime.progress import MetricsLog, log, progress_bar
from foresight.seeds import derive_seed
from foresight.training.annotate import with_credit
from foresight.training.league import League
from foresight.training.learner import Learner, Opponent
from foresight.training.state import SavedState

VALIDATION = "validation.json"


@dataclass
class _Progress:
    steps: int = 0
    tokens: int = 0
    validations: list[Record] = field(default_factory=list)
    best: Weights = field(default_factory=dict)


@dataclass
class OnlineLoop:
    learner: Learner
    league: League
    settings: OnlineSettings
    validate: Callable[[], float] | None
    fixed_rivals: Mapping[str, Opponent] = field(default_factory=dict)
    progress: _Progress = field(default_factory=_Progress)

    @property
    def budget(self) -> int:
        return self.settings.tokens or self.settings.steps

    @property
    def spent(self) -> int:
        return self.progress.tokens if self.settings.tokens else self.progress.steps

    def run(self, folder: Path, saved: SavedState) -> None:
        """Leaves the model with the weights that are to be kept, and logs to `folder`."""
        if state := saved.load():
            self.load_state_dict(state)
        elif self.validate and self.settings.validate_every:
            self._note_validation(self.validate())
        metrics_log = MetricsLog(folder, self.progress.steps)
        unit = "token" if self.settings.tokens else "step"
        with progress_bar("learn", self.budget, unit, self.spent) as bar, stopping.deferred():
            while self.spent < self.budget:
                metrics = self._step(folder)
                metrics_log.write(self.progress.steps, metrics)
                saved.save_if_due(self.state_dict)
                bar.set_postfix(reward=metrics["reward"], refresh=False)
                bar.update(min(self.spent, self.budget) - bar.n)
        self._keep(folder)

    def _step(self, folder: Path) -> dict[str, float]:
        progress, settings = self.progress, self.settings
        annealed = self.spent / max(1, self.budget - 1)
        progress.tokens += self.league.recruit(self.learner, progress.steps)
        progress.steps += 1
        rivals = self.league.rivals(Random(derive_seed(self.learner.course.seed, "league", progress.steps)))
        outcome = self.learner.step(progress.steps, {**self.fixed_rivals, **rivals}, annealed)
        self.league.note(outcome.episodes)
        progress.tokens += outcome.tokens
        metrics = outcome.metrics | {"generated_tokens": progress.tokens}
        if self._due(settings.record_every):
            games = with_credit(outcome.episodes, outcome.samples)
            write_models(folder / GAMES_FOLDER / f"step-{progress.steps:06d}.jsonl", games)
        if self.validate and self._due(settings.validate_every):
            metrics["validation_reward"] = self.validate()
            self._note_validation(metrics["validation_reward"])
        return metrics

    def _due(self, every: int) -> bool:
        return every > 0 and (self.progress.steps % every == 0 or self.spent >= self.budget)

    def _note_validation(self, reward: float) -> None:
        progress = self.progress
        if self.settings.keep == "best" and all(reward >= earlier["reward"] for earlier in progress.validations):
            progress.best = snapshot(self.learner.model)
        progress.validations.append({"step": progress.steps, "generated_tokens": progress.tokens, "reward": reward})

    def _keep(self, folder: Path) -> None:
        progress, kept = self.progress, self.progress.steps
        if progress.best:
            assign(self.learner.model, progress.best)
            kept = max(reversed(progress.validations), key=lambda found: found["reward"])["step"]
            log.info("Keeping step %d of %d, the best on validation games.", kept, progress.steps)
        write_json(folder / VALIDATION, {"kept_step": kept, "validations": progress.validations})

    def state_dict(self) -> Record:
        parts = {"learner": self.learner.state_dict(), "league": self.league.state_dict()}
        return parts | {"progress": vars(self.progress)}

    def load_state_dict(self, state: Record) -> None:
        self.learner.load_state_dict(state["learner"])
        self.league.load_state_dict(state["league"])
        self.progress = _Progress(**state["progress"])
