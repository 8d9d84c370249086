"""The episodes stage: a checkpoint plays itself."""

from functools import partial
from pathlib import Path

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games.base import FORFEIT
from foresight.io import read_models, write_models
from foresight.rollout.conduct import conduct, in_words, refuse_unusable
from foresight.rollout.lineup import Lineup
from foresight.rollout.players.base import Player
from foresight.rollout.schedule import FROZEN, LEARNER
from foresight.runtime import log
from foresight.stages.common.model_stage import PlayingStage
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.data import read_instances

EPISODES = "episodes.jsonl"
_REMEDY = "Give it more SFT (data.dialogues, sft.epochs), or set chat.legal_only=true if the game lists its moves."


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
        settings = run.config.pick("play", "chat") | table_settings(run)
        inputs = {"instances": run.data.folder / "train.jsonl", **table_inputs(run)}
        settings |= {"level": level + 1} if run.config.play.levels else {}
        partner = {} if self.frozen == policy else {"frozen partner": self.frozen}
        super().__init__(run, folder, settings, {"policy": policy, **partner}, inputs)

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
        write_models(folder / EPISODES, self.run.play(matches, self.players(), work, vet))
        log.info("%s", in_words(conduct(read_models(Episode, folder / EPISODES))))
