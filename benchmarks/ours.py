"""Foresight's side, through the same calls that the stages make."""

from collections.abc import Sequence
from random import Random

from benchmarks.workload import REPLY_TOKENS, FixedGames
from foresight.episode import Episode
from foresight.models.loading import Policy, fingerprint, load_chat, load_model, prepare_for_training
from foresight.models.sampling import make_sampler
from foresight.models.scoring import Scorer
from foresight.players.model import ModelPlayer
from foresight.rollout.play import play
from foresight.rollout.schedule import LEARNER
from foresight.settings import ChatSettings, ForesightSettings, RewardSettings, RuntimeSettings, TrainSettings
from foresight.train.baseline import Baseline
from foresight.train.moves import Move, make_moves, make_steps
from foresight.train.trainer import Trainer
from foresight.train.trainset import label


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

    def steps(self, episodes: Sequence[Episode]) -> list[list[Move]]:
        rows = label(episodes, self.chat, RewardSettings(), self.fingerprint, 1.0, lambda: self.scorer)
        moves = make_moves(rows, TrainSettings())
        Baseline(TrainSettings()).assign(moves)
        return make_steps(moves, TrainSettings(), Random(0))

    def reference_pass(self, episodes: Sequence[Episode]) -> None:
        self.scorer.logprobs([move.span for step in self.steps(episodes) for move in step])

    def update(self, episodes: Sequence[Episode], foresight: ForesightSettings) -> None:
        """At learning rate 0 a step does all its work, and every repeat starts from the same weights."""
        trainer = Trainer(self.scorer, TrainSettings(learning_rate=0), foresight)
        for moves in self.steps(episodes):
            trainer.step(moves)
