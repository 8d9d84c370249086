"""The episodes and trainset stages: a checkpoint plays its games for RL, and their turns are labelled."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from foresight.algorithms.rewards import Rewards
from foresight.bridges.imports import INSTRUCTION
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games.base import FORFEIT
from foresight.io import read_models, write_models
from foresight.rollout.conduct import conduct, in_words, refuse_unusable
from foresight.rollout.judge import judge_inputs, judge_settings
from foresight.rollout.lineup import FROZEN, LEARNER, Lineup, sibling_matches
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import script_inputs
from foresight.runtime import log
from foresight.stages.common.inputs import numbered, shaping_code
from foresight.stages.common.model_stage import ModelStage, PlayingStage
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.data import check_files, read_instances, usable_imports

EPISODES = "episodes.jsonl"
_REMEDY = "Give it more SFT (data.dialogues, sft.epochs), or set chat.legal_only=true if the game lists its moves."
TRAINSET = "trainset.jsonl"


class EpisodesStage(PlayingStage):
    """Plays one iteration's games on training instances, and writes `episodes.jsonl`."""

    name = "episodes"

    def __init__(
        self,
        run: Run,
        policy: PlannedCheckpoint,
        folder: Path,
        iteration: int = 1,
        level: int = 0,
        frozen: PlannedCheckpoint | None = None,
    ) -> None:
        """Without a `frozen` partner of its own, the policy also takes that one's seats, which are not trained."""
        if not run.config.play.games:
            raise UserError("play.games is 0. That is only for --iterations 1 on the episodes of reward.files.")
        self.policy, self.iteration, self.frozen = policy, iteration, frozen or policy
        self.lineup = Lineup(run.task, run.config.play, level)
        self.lineup.check()
        settings = run.config.pick("play", "chat") | table_settings(run) | judge_settings(run.config, "reward")
        inputs = {"instances": run.data.folder / "train.jsonl", **table_inputs(run)}
        inputs |= script_inputs(*self.lineup.script_names) | judge_inputs(run.config, "reward")
        settings |= {"level": level + 1} if run.config.play.levels else {}
        partner = {} if self.frozen == policy else {"frozen partner": self.frozen}
        super().__init__(run, folder, settings, {"policy": policy, **partner}, inputs)
        self.judge = self.judged_by("reward")

    @property
    def file(self) -> Path:
        """Returns the file of episodes."""
        return self.folder / EPISODES

    def players(self) -> dict[str, Player]:
        """Loads everybody who takes a seat in these games."""
        temperature = self.config.play.temperature
        learner = self.run.player(LEARNER, self.policy, temperature)  # first, since the first model gets vLLM
        others = self.lineup.scripts() | load_fixed_players(self.run, temperature)
        frozen = learner if self.frozen == self.policy else self.run.player(FROZEN, self.frozen, temperature)
        return others | {LEARNER: learner, FROZEN: frozen}

    def _breaks_rules(self, episode: Episode) -> bool:
        """A cooperative game that is merely lost is still of use."""
        game = self.task.game_of(episode)
        return episode.outcome == FORFEIT or not (game.cooperative or game.is_sound(episode.outcome))

    def make(self, folder: Path, work: Path) -> None:
        instances = read_instances(self.run.data.folder, "train")
        matches = self.lineup.matches(instances, self.config.play.games, self.config.seed, self.iteration)
        vet = partial(refuse_unusable, self._breaks_rules, _REMEDY)
        players, count = self.players(), self.config.play.siblings
        episodes: Iterable[Episode] = self.run.play(matches, players, work, vet)
        if count:
            episodes = list(episodes)
            episodes += self.run.play(sibling_matches(episodes, count), players, work / "siblings")
        write_models(folder / EPISODES, self.judge.score(episodes) if self.judge else episodes)
        self.generated = generated_tokens(read_models(Episode, folder / EPISODES))
        log.info("%s", in_words(conduct(read_models(Episode, folder / EPISODES))))


def generated_tokens(episodes: Iterable[Episode]) -> int:
    """Counts the tokens that local models drew in these games."""
    return sum(len(turn.tokens.reply) for e in episodes for turn in e.turns if turn.tokens and not turn.context_only)


def plays_games(run: Run, iteration: int) -> bool:
    """Tells whether an iteration has games of its own, rather than only those of `reward.files`."""
    return bool(run.config.play.games or not run.config.reward.files or iteration > 1)


class TrainsetStage(ModelStage):
    """Labels one iteration's games, and writes `trainset.jsonl`. The user's own files join the first iteration."""

    name = "trainset"

    def __init__(self, run: Run, policy: PlannedCheckpoint, folder: Path, games: EpisodesStage | None, number: int = 1):
        run.task.check_trainable()
        self.policy, self.games = policy, games
        self.files = run.config.reward.files if number == 1 else []
        if self.files and run.config.reward.judge:
            raise UserError("reward.judge scores the games that a run plays, and not those of reward.files.")
        check_files(self.files, run.task)
        settings = run.config.pick("reward", "play.temperature", "chat.context", "chat.thinking")
        settings |= judge_settings(run.config, "reward")
        inputs = numbered("reward file", self.files) | shaping_code(run.config)
        inputs |= {"episodes": games.file} if games else {}
        super().__init__(run, folder, settings, {"policy": policy}, inputs, [games])

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import fingerprint
        from foresight.training.data.trainset import SeatRow, balanced, label

        run, temperature = self.run, self.config.play.temperature
        played: Iterable[Episode] = read_models(Episode, self.games.file) if self.games else []
        imported = (e for e in usable_imports(self.files, self.task, run.data.folder) if e.outcome != INSTRUCTION)
        sampler, load_scorer = fingerprint(run.policy(self.policy)), partial(run.scorer, self.policy, temperature)
        rewards = Rewards(self.task, self.config.reward)
        rows = label(itertools.chain(played, imported), run.chat(), rewards, sampler, temperature, load_scorer, "score")
        if self.config.reward.balance_roles:
            write_models(work / TRAINSET, rows)
            rows = balanced(lambda: read_models(SeatRow, work / TRAINSET))
        write_models(folder / TRAINSET, rows)
