"""Foresight's side, through the same calls that the stages make."""

import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from random import Random

from benchmarks.workload import REPLY_TOKENS, FixedGames
from foresight.algorithms.baselines import RoleBaseline
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import parts_of
from foresight.algorithms.rewards import Rewards
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.config.settings import ChatSettings, ForesightSettings, RewardSettings, RuntimeSettings, TrainSettings
from foresight.episode import Episode
from foresight.games import Task
from foresight.models.loading import Policy, fingerprint, load_chat, load_model, prepare_for_training
from foresight.models.sampling import make_sampler
from foresight.models.scoring import Scorer
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play
from foresight.rollout.players.model import ModelPlayer
from foresight.training.data.samples import assign_advantages, make_batches, make_samples
from foresight.training.data.trainset import label
from foresight.training.rl.offline import OfflineRollouts
from foresight.training.update.policy import ReferencePolicy, TrainedPolicy
from foresight.training.update.trainer import Trainer

_TASK = Task({})  # which is asked only for the built-in games' discounts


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
        rows = label(episodes, self.chat, Rewards(_TASK, RewardSettings()), self.fingerprint, 1.0, lambda: self.scorer)
        samples = make_samples(rows, TrainSettings())
        assign_advantages(samples, RoleBaseline(Config(), ReferencePolicy(lambda: nullcontext(self.scorer))))
        return make_batches(samples, TrainSettings(), Random(0))

    def check_sampler(self, episodes: Sequence[Episode]) -> None:
        """Reads a few turns, and all of them if the sampler rounds otherwise than the trainer, as in bfloat16."""
        with tempfile.TemporaryDirectory() as work:
            OfflineRollouts(self.steps(episodes), self.scorer, Config(), Path(work))

    def reference_pass(self, episodes: Sequence[Episode]) -> None:
        self.scorer.logprobs([sample.span for step in self.steps(episodes) for sample in step])

    def update(self, episodes: Sequence[Episode], foresight: ForesightSettings) -> None:
        """At learning rate 0 a step does all its work, and every repeat starts from the same weights."""
        config = Config(train=TrainSettings(learning_rate=0), foresight=foresight)
        trainer = Trainer(TrainedPolicy(self.scorer, foresight, _TASK, self.chat), parts_of(Ppo, config), config)
        for samples in self.steps(episodes):
            trainer.step(samples)
