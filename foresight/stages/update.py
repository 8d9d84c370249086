"""The update stage: one offline iteration's training, on its trainset."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from foresight.algorithms.branch import PlayoutReturns, playout_returns
from foresight.algorithms.rewards import Rewards
from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.episode import GAMES_FOLDER, Episode
from foresight.io import Record, read_models, write_json, write_models
from foresight.rollout.lineup import branch_matches
from foresight.runtime import ranks
from foresight.seeds import derive_seed
from foresight.stages.common.model_stage import ModelStage, new_lineage
from foresight.stages.common.rl_inputs import rehearsal, update_inputs, update_settings
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.episodes import TRAINSET, EpisodesStage, TrainsetStage

if TYPE_CHECKING:
    from foresight.models.weights import Weights

STOPPED = "stopped.json"  # is there if a callback ended the run in this iteration


class UpdateStage(ModelStage):
    """Trains the checkpoint that played the trainset, and writes the next one."""

    name = "update"
    trains = True

    def __init__(self, run: Run, trainset: TrainsetStage, reference: PlannedCheckpoint, folder: Path, iteration: int):
        self.trainset, self.policy, self.reference, self.iteration = trainset, trainset.policy, reference, iteration
        inputs = {"trainset": trainset.folder / TRAINSET, **update_inputs(run)}
        checkpoints = {"policy": self.policy, "reference": reference}
        super().__init__(run, folder, update_settings(run), checkpoints, inputs, [trainset])

    @property
    def stopped(self) -> bool:
        return (self.folder / STOPPED).exists()

    def provenance(self) -> Record:
        return {"lineage": new_lineage(self.run, self, self.reference, self.folder.parent.name, reinforced=True)}

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import prepare_for_training, save_checkpoint
        from foresight.models.roles import give_roles
        from foresight.training.data.samples import make_batches, stored_samples, with_credit
        from foresight.training.rl.loop import RlLoop
        from foresight.training.rl.offline import OfflineRollouts
        from foresight.training.update.policy import TrainedPolicy
        from foresight.training.update.trainer import Trainer

        run, games = self.run, self.trainset.games
        config = self.config.model_copy(update={"seed": derive_seed(self.config.seed, "train", self.iteration)})
        samples = stored_samples(self.trainset.folder / TRAINSET, games.file if games else None, config.train)
        # These come before the policy is loaded, so that only one model is in memory at a time.
        self._assign_advantages(samples, config, work)
        if not config.train.anchor_rate:  # or the trainer reads each batch with its anchor
            self._read_with_reference([sample for sample in samples if sample.trained], work)
        frozen = self._frozen_weights()

        scorer = run.scorer(self.policy, config.play.temperature)
        prepare_for_training(scorer.model, config.runtime)
        if config.train.per_role:
            give_roles(scorer.model, self.task.every_role)
        policy = TrainedPolicy(scorer, config.foresight, self.task, run.chat())
        policy.frozen = frozen
        trainer = Trainer(policy, run.parts, config, rehearsal(run))
        batches = make_batches(samples, config.train, Random(config.seed))
        loop = RlLoop(trainer, OfflineRollouts(batches, scorer, config, work, self._untrained_games(samples)))
        loop.run(folder, work, config.runtime.save_seconds)

        save_checkpoint(scorer.model, run.base, folder, work)
        if games and ranks.is_first():
            episodes = (episode.as_text() for episode in read_models(Episode, games.file))
            write_models(folder / GAMES_FOLDER / "trained.jsonl", with_credit(episodes, samples))
        if loop.stopped:
            write_json(folder / STOPPED, {"iteration": self.iteration, "step": loop.steps})

    def _untrained_games(self, samples: list[Sample]) -> list[Episode]:
        games, trained = self.trainset.games, {sample.episode_id for sample in samples if sample.trained}
        return [e.as_text() for e in read_models(Episode, games.file) if e.id not in trained] if games else []

    def _assign_advantages(self, samples: list[Sample], config: Config, work: Path) -> None:
        from foresight.training.data.samples import assign_advantages
        from foresight.training.update.policy import ReferencePolicy

        kind, games = self.run.parts.baseline, self.trainset.games
        playouts = None
        if kind.needs_playouts and games:
            play_out = functools.partial(self._play_out, games, work)
            playouts = play_out() if games.is_shared(config.runtime) else ranks.from_first(play_out)
        load = functools.cache(lambda: self.run.scorer(self.reference, 1.0))
        assign_advantages(samples, kind(config, ReferencePolicy(lambda: nullcontext(load()))), playouts)

    def _frozen_weights(self) -> Weights:
        from foresight.models.weights import snapshot

        games = self.trainset.games
        if not (games and any(part.asks_frozen_partner for part in self.run.parts.all)):
            return {}
        return snapshot(self.run.scorer(games.frozen if self.config.play.has_frozen else self.reference, 1.0).model)

    def _play_out(self, games: EpisodesStage, work: Path) -> PlayoutReturns:
        episodes, count = list(read_models(Episode, games.file)), self.config.train.branches
        playouts: Iterable[Episode] = self.run.play(branch_matches(episodes, count), games.players(), work)
        playouts = games.judge.score(playouts) if games.judge else playouts
        return playout_returns(episodes, playouts, count, Rewards(self.task, self.config.reward))

    def _read_with_reference(self, samples: list[Sample], work: Path) -> None:
        """If the reference itself played, its log-probs are already in the trainset."""
        from foresight.training.data.samples import reference_logprobs

        if self.policy != self.reference:
            load = functools.partial(self.run.scorer, self.reference, self.config.play.temperature)
            found = reference_logprobs((sample.span for sample in samples), load, work)
            for sample, logprobs in zip(samples, found, strict=True):
                sample.reference = logprobs
