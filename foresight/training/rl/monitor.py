"""Watches RL: the figures that show why a step learns or does not, sample games, and validation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from foresight.algorithms.sample import Sample
from foresight.config.settings import OnlineSettings
from foresight.episode import GAMES_FOLDER, Episode
from foresight.io import Record, write_json, write_models
from foresight.models.weights import Weights, for_first, master_weights
from foresight.records.manifest import VALIDATION
from foresight.runtime import log
from foresight.training.data.samples import with_credit
from foresight.training.rl.loop import Rollout

OUTCOME = "outcome."  # then its name. An outcome that a step does not list had no game in it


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


def game_metrics(episodes: Sequence[Episode], samples: Sequence[Sample]) -> dict[str, float]:
    """Returns the metrics of the learner's seats and replies. A seat counts even if the game ended before it spoke."""
    rewards = {(sample.episode_id, sample.role): sample.reward for sample in samples}  # a training row has no game
    rewards |= {(e.id, seat.role): e.reward(seat.role) for e in episodes for seat in e.seats if seat.learner}
    outcomes = Counter(episode.outcome for episode in episodes)
    metrics = _mean_rewards(rewards) | {OUTCOME + name: outcomes[name] / len(episodes) for name in sorted(outcomes)}
    if turns := [turn for e in episodes for seat in e.seats if seat.learner for turn in e.turns_of(seat.role)]:
        metrics["invalid_share"] = fmean(turn.invalid for turn in turns)
        metrics["cut_off_share"] = fmean(turn.cut_off for turn in turns)
        metrics["reply_diversity"] = len({turn.text for turn in turns}) / len(turns)
    if samples:
        metrics["reply_tokens"] = fmean(len(sample.span) for sample in samples)
    if groups := _groups(episodes):
        metrics["flat_group_share"] = fmean(len(set(group)) == 1 for group in groups)
    return metrics


def _mean_rewards(seats: dict[tuple[str, str], float]) -> dict[str, float]:
    roles = sorted({role for _, role in seats})
    by_role = {f"reward_{role}": fmean(r for (_, other), r in seats.items() if other == role) for role in roles}
    return {"reward": fmean(seats.values()), **by_role} if seats else {}


def _groups(episodes: Sequence[Episode]) -> list[list[float]]:
    """Returns the rewards of each role over the plays of one instance, where there are several."""
    groups: dict[Hashable, list[float]] = defaultdict(list)
    for episode in episodes:
        table = episode.instance.game, episode.instance.key, *(seat.player for seat in episode.seats)
        for seat in (seat for seat in episode.seats if seat.learner):
            groups[table, seat.role].append(episode.reward(seat.role))
    return [group for group in groups.values() if len(group) > 1]
