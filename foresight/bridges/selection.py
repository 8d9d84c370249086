"""Which seats of some stored episodes are exported, what their turns earned, and the settings they were played with."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foresight.algorithms.rewards import turn_returns
from foresight.config.settings import for_game
from foresight.episode import GAMES_FOLDER, Episode, Seat
from foresight.errors import UserError, suggest
from foresight.games import Task
from foresight.games.taboo.game import Taboo
from foresight.io import Record, read_json, read_models
from foresight.records.manifest import MANIFEST, read_manifest

_GAMES = f"{GAMES_FOLDER}/*.jsonl"
TURN_LIMIT = "taboo.max_turns"


@dataclass(frozen=True)
class Filters:
    """A seat is kept if it passes all of these. An empty list lets every value pass."""

    min_reward: float | None = None
    max_reward: float | None = None
    role: Sequence[str] = ()
    outcome: Sequence[str] = ()
    player: Sequence[str] = ()


@dataclass
class Selection:
    """Reads a file of episodes, or those of a stage's folder, as often as it is asked to."""

    source: Path
    filters: Filters = field(default_factory=Filters)

    def __post_init__(self) -> None:
        usual = [self.source / name for name in ("sft.jsonl", "episodes.jsonl")]
        kept = sorted([*self.source.glob(_GAMES), *self.source.glob(f"iteration-*/{_GAMES}")])
        in_folder = [file for file in usual if file.exists()] or kept or usual[1:]
        self.files = in_folder if self.source.is_dir() else [self.source]
        self.settings = stage_settings(self.files[0])

    def episodes(self) -> Iterator[Episode]:
        """Yields the episodes in which a seat is kept. It refuses filters that name what no episode has."""
        seen: dict[str, set[str]] = {"role": set(), "outcome": set(), "player": set()}
        kept = False
        for episode in (episode for file in self.files for episode in read_models(Episode, file)):
            for seat in episode.seats:
                for kind, value in _facts(episode, seat).items():
                    seen[kind].add(value)
            if self.seats(episode):
                kept = True
                yield episode
        for kind, values in seen.items():
            for wanted in (w for w in getattr(self.filters, kind) if w.casefold() not in map(str.casefold, values)):
                raise UserError(f"--{kind}: these episodes have no {wanted!r}. {suggest(wanted, sorted(values))}")
        if not kept:
            raise UserError("No seat of these episodes passes the filters.")

    def seats(self, episode: Episode) -> list[Seat]:
        """Lists the seats of an episode that pass the filters."""
        return [seat for seat in episode.seats if self._passes(episode, seat)]

    def _passes(self, episode: Episode, seat: Seat) -> bool:
        low, high, reward = self.filters.min_reward, self.filters.max_reward, episode.reward(seat.role)
        wanted = {kind: [name.casefold() for name in getattr(self.filters, kind)] for kind in _facts(episode, seat)}
        named = all(value.casefold() in wanted[kind] for kind, value in _facts(episode, seat).items() if wanted[kind])
        return named and (low is None or reward >= low) and (high is None or reward <= high)

    def returns(self, episode: Episode, role: str) -> list[float]:
        """Returns the return that training gave each of the seat's turns, or else its rewards discounted by round."""
        credits = [turn.credit for turn in episode.turns_of(role)]
        if all(credits):
            return [credit.discounted_return for credit in credits if credit]
        decay = for_game(self.settings.get("reward.decay"), episode.instance.game)
        return turn_returns(episode, role, decay or Task({}).game_of(episode).decay)


def _facts(episode: Episode, seat: Seat) -> dict[str, str]:
    return {"role": seat.role, "outcome": episode.outcome, "player": seat.player}


def stage_settings(file: Path) -> Record:
    """Returns the settings of the stage that wrote a file of episodes, or nothing if its manifest is not there."""
    own = file.absolute().parent
    folder = own.parent if own.name in (GAMES_FOLDER, "work") else own
    found = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    ours = isinstance(found, dict) and "earlier_settings" in found  # other tools write manifests too
    manifest = read_manifest(folder) if ours else None
    return manifest.all_settings if manifest else {}


def stated_settings(episode: Episode) -> Record:
    """Returns what the episode's own rules state. An imported Taboo game has its own limit, not its stage's."""
    if episode.instance.game != Taboo.name or not episode.turns:
        return {}
    limit = re.search(r"\b([1-9]\d{0,5}) turns\b", episode.turns[0].observation)
    return {TURN_LIMIT: int(limit[1])} if limit else {}
