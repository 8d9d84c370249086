"""Offline RL's source of games: a fixed trainset, one batch for each step."""

from collections.abc import Sequence

from foresight.algorithms.sample import Sample
from foresight.io.files import Record
from foresight.models.scoring import Scorer
from foresight.seeds import derive_seed
from foresight.training.rl_loop import Rollout, RolloutSource, sampler_gap


class StoredGames(RolloutSource):
    """This hands out batches that were played before training began."""

    title = "update"

    def __init__(self, batches: Sequence[list[Sample]], scorer: Scorer, seed: int) -> None:
        """The scorer must still have the weights that played the games."""
        self.batches, self.seed, self.budget = batches, seed, len(batches)
        self.gap = sampler_gap(scorer, batches[0])

    def rollout(self, step: int) -> Rollout:
        batch = self.batches[step - 1]
        episodes = {sample.episode_id: sample.episode for sample in batch if sample.episode}
        seed = derive_seed(self.seed, "step", step - 1)
        return Rollout(list(episodes.values()), [(batch, seed)], {"sampler_gap": self.gap})

    def state_dict(self) -> Record:
        return {"foresight": [sample.foresight for batch in self.batches for sample in batch]}

    def load_state_dict(self, state: Record) -> None:
        samples = (sample for batch in self.batches for sample in batch)
        for sample, term in zip(samples, state["foresight"], strict=True):
            sample.foresight = term
