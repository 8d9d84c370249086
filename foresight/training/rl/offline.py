"""Offline RL's rollout source: a fixed trainset, one batch for each step."""

from collections.abc import Sequence
from pathlib import Path

from foresight.algorithms.sample import Sample, dialogues_of
from foresight.config.schema import Config
from foresight.episode import Episode
from foresight.io import Record
from foresight.models.scoring import Scorer
from foresight.seeds import derive_seed
from foresight.training.data.samples import reference_logprobs
from foresight.training.rl.loop import Rollout, RolloutSource
from foresight.training.update.importance import NEGLIGIBLE_GAP, correct, sampler_gap


class OfflineRollouts(RolloutSource):
    """Hands out batches that were played before training began."""

    title = "update"

    def __init__(
        self, batches: list[list[Sample]], scorer: Scorer, config: Config, work: Path, untrained: Sequence[Episode] = ()
    ) -> None:
        """The scorer must still have the weights that played the games.

        The `untrained` games gave no sample. They are dealt out over the steps, so that the metrics count them.
        """
        self.batches, self.seed, self.budget, self.untrained = batches, config.seed, len(batches), untrained
        self.steps_per_epoch = max(1, len(batches) // config.train.epochs)
        self.metrics = {"sampler_gap": sampler_gap(scorer, batches[0])}
        if self.metrics["sampler_gap"] > NEGLIGIBLE_GAP:
            samples = list(dict.fromkeys(sample for batch in batches for sample in batch))
            trainers = reference_logprobs((sample.span for sample in samples), lambda: scorer, work / "before")
            self.metrics |= correct(samples, trainers, config.train.importance_cap)

    def rollout(self, step: int) -> Rollout:
        batch = self.batches[step - 1]
        episodes = {sample.episode_id: sample.episode for sample in batch if sample.episode}
        seed = derive_seed(self.seed, "step", step - 1)
        untrained = self.untrained[(step - 1) % self.steps_per_epoch :: self.steps_per_epoch]
        again = {"epoch": (step - 1) // self.steps_per_epoch + 1} if step > self.steps_per_epoch else {}
        return Rollout([*episodes.values(), *untrained], [(batch, seed)], self.metrics | again)

    def state_dict(self) -> Record:
        samples = [sample for batch in self.batches for sample in batch]
        beliefs = [turn.belief for dialogue in dialogues_of(samples) for turn in dialogue]
        return {"foresight": [sample.foresight for sample in samples], "beliefs": beliefs}

    def load_state_dict(self, state: Record) -> None:
        samples = [sample for batch in self.batches for sample in batch]
        for sample, term in zip(samples, state["foresight"], strict=True):
            sample.foresight = term
        turns = (turn for dialogue in dialogues_of(samples) for turn in dialogue)
        for turn, belief in zip(turns, state["beliefs"], strict=False):  # a migrated state has none
            turn.belief = belief
