"""Games played by a model that is in training, with other versions of its own weights in the other seats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from foresight.config.settings import RuntimeSettings
from foresight.episode import Episode
from foresight.games import Task
from foresight.models.chat import Chat
from foresight.models.weights import Weights, current
from foresight.rollout.engines.base import Engine
from foresight.rollout.engines.choose import games_at_once
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.model import ModelPlayer
from foresight.rollout.schedule import LEARNER
from foresight.runtime import ranks


@dataclass(frozen=True)
class SelfPlay:
    """This plays matches with the model's current weights, shared out over the processes."""

    task: Task
    model: Any
    chat: Chat
    engine: Engine
    runtime: RuntimeSettings
    fixed_players: Mapping[str, Player]

    def play(
        self, matches: Sequence[Match], scripts: Mapping[str, Player], others: Mapping[str, Weights], temperature: float
    ) -> tuple[list[Episode], int]:
        """Returns the episodes, and how many tokens the policy and its `others` generated.

        If one of those is named `LEARNER`, it plays in place of the current weights.
        """
        seated = {name for match in matches for name in match.players.values()}
        known = others if LEARNER in others else {**others, LEARNER: current(self.model)}
        versions = {name: weights for name, weights in known.items() if name in seated}
        if self.runtime.samples_elsewhere:  # or each process would send the same adapter there
            return ranks.from_first(lambda: self._play_here(matches, scripts, versions, temperature))
        parts = ranks.gather(self._play_here(ranks.share(matches), scripts, versions, temperature))
        return [episode for episodes, _ in parts for episode in episodes], sum(tokens for _, tokens in parts)

    def _play_here(
        self,
        matches: Sequence[Match],
        scripts: Mapping[str, Player],
        versions: Mapping[str, Weights],
        temperature: float,
    ) -> tuple[list[Episode], int]:
        models = {
            name: ModelPlayer(name, self.chat, self.engine.sampler(weights, self.chat.stop_ids, temperature), name)
            for name, weights in versions.items()
        }
        episodes = play(self.task, matches, {**self.fixed_players, **scripts, **models}, games_at_once(self.runtime))
        self.engine.rest()
        return episodes, sum(player.generated for player in models.values())
