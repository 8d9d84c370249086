"""Who the learner meets besides itself: its past selves, and exploiters trained against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from foresight.config.settings import LeagueSettings
from foresight.episode import Episode
from foresight.games import GAMES
from foresight.io.files import Record
from foresight.models.weights import Weights, snapshot, using_weights
from foresight.seeds import derive_seed
from foresight.training.learner import Learner, Opponent

EXPLOITER = "exploiter"
TARGET = "target"
_MEMORY = 0.5  # how much of a snapshot's record is kept when it plays again, since the learner moves on


@dataclass(eq=False)
class Snapshot:
    name: str
    weights: Weights
    wins: float = 0.0
    games: float = 0.0

    @property
    def priority(self) -> float:
        """Its chance of beating the learner, squared. A newcomer's chance is a half."""
        return ((self.wins + 1) / (self.games + 2)) ** 2


def beats_learner(episode: Episode) -> float:
    """A half for a draw. A partner in a cooperative game wins nothing, but shows up the learner if the two fail."""
    ours, theirs = (max(episode.reward(s.role) for s in episode.seats if s.learner is side) for side in (True, False))
    if GAMES[episode.instance.game].cooperative:
        return float(ours <= 0)
    return 0.5 if ours == theirs else float(theirs > ours)


class League:
    def __init__(self, settings: LeagueSettings) -> None:
        self.settings = settings
        self.snapshots: list[Snapshot] = []
        self.exploiter: Weights = {}

    def recruit(self, learner: Learner, done: int) -> int:
        """Adds the members that are due after `done` steps. Returns the tokens that this generated."""
        settings = self.settings
        if settings.snapshot_share and done % settings.snapshot_every == 0:
            if len(self.snapshots) == settings.snapshots:
                self.snapshots.remove(min(self.snapshots, key=lambda old: old.priority))
            self.snapshots.append(Snapshot(f"snapshot-{done}", snapshot(learner.model)))
        if settings.exploiter_share and done and done % settings.exploiter_every == 0:
            return self._train_exploiter(learner, derive_seed(learner.course.seed, EXPLOITER, done))
        return 0

    def _train_exploiter(self, learner: Learner, seed: int) -> int:
        model, target = learner.model, {TARGET: Opponent(snapshot(learner.model), 1.0)}
        self.exploiter = snapshot(model)
        with using_weights(model, self.exploiter):  # so the steps go into the copy
            exploiter = Learner(model, learner.course.for_best_response(seed), learner.engine)
            return sum(exploiter.step(n + 1, target).tokens for n in range(self.settings.exploiter_steps))

    def rivals(self, rng: Random) -> dict[str, Opponent]:
        """One snapshot for a whole step, so that its games are sampled in one batch."""
        rivals = {EXPLOITER: Opponent(self.exploiter, self.settings.exploiter_share)} if self.exploiter else {}
        if self.snapshots:
            (drawn,) = rng.choices(self.snapshots, [old.priority for old in self.snapshots])
            rivals[drawn.name] = Opponent(drawn.weights, self.settings.snapshot_share)
        return rivals

    def note(self, episodes: Sequence[Episode]) -> None:
        for old in self.snapshots:
            results = [beats_learner(e) for e in episodes if any(seat.player == old.name for seat in e.seats)]
            if results:
                old.wins, old.games = _MEMORY * old.wins + sum(results), _MEMORY * old.games + len(results)

    def state_dict(self) -> Record:
        return {"snapshots": [vars(old) for old in self.snapshots], "exploiter": self.exploiter}

    def load_state_dict(self, state: Record) -> None:
        self.snapshots = [Snapshot(**old) for old in state["snapshots"]]
        self.exploiter = state["exploiter"]
