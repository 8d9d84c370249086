"""Foresight's side, through the same calls that the stages make."""

from collections.abc import Sequence
from random import Random

from benchmarks.workload import REPLY_TOKENS, FixedGames
from foresight.config.settings import ChatSettings, ForesightSettings, RewardSettings, RuntimeSettings, TrainSettings
from foresight.episode import Episode
from foresight.models.loading import Policy, fingerprint, load_chat, load_model, prepare_for_training
from foresight.models.sampling import make_sampler
from foresight.models.scoring import Scorer
from foresight.rollout.play import play
from foresight.rollout.players.model import ModelPlayer
from foresight.rollout.schedule import LEARNER
from foresight.training.baseline import Baseline
from foresight.training.samples import Sample, make_samples, make_steps
from foresight.training.trainer import Trainer
from foresight.training.trainset import label


class Ours:
    def __init__(self, policy: Policy, runtime: RuntimeSettings) -> None:
        self.runtime, self.fingerprint = runtime, fingerprint(policy)
        self.chat = load_chat(policy.base, ChatSettings(reply_tokens=REPLY_TOKENS))
        self.scorer = Scorer(prepare_for_training(load_model(policy, runtime), runtime), 1.0, runtime.pack_tokens)

    def player(self) -> ModelPlayer:
        """Merges and packs the weights. It has no stop tokens, so that every reply has its full length."""
        sampler = make_sampler(self.scorer.model, (), 1.0, self.runtime.pack_tokens)
        return ModelPlayer(LEARNER, self.chat, sampler, self.fingerprint)

    def rollout(self, games: FixedGames, count: int, seed: int = 0) -> list[Episode]:
        return play(games, games.matches(count, seed), {LEARNER: self.player()}, self.runtime.parallel_games)

    def steps(self, episodes: Sequence[Episode]) -> list[list[Sample]]:
        rows = label(episodes, self.chat, RewardSettings(), self.fingerprint, 1.0, lambda: self.scorer)
        samples = make_samples(rows, TrainSettings())
        Baseline(TrainSettings()).assign(samples)
        return make_steps(samples, TrainSettings(), Random(0))

    def reference_pass(self, episodes: Sequence[Episode]) -> None:
        self.scorer.logprobs([sample.span for step in self.steps(episodes) for sample in step])

    def update(self, episodes: Sequence[Episode], foresight: ForesightSettings) -> None:
        """At learning rate 0 a step does all its work, and every repeat starts from the same weights."""
        trainer = Trainer(self.scorer, TrainSettings(learning_rate=0), foresight)
        for samples in self.steps(episodes):
            trainer.step(samples)
