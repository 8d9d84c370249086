"""Play that keeps every turn as it is made, for long games and for players that are slow, paid for or fallible."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from foresight.episode import DROPPED, Episode, Turn
from foresight.games import Task
from foresight.io import write_text
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.runtime import progress_bar, ranks


def play_with_journal(
    task: Task, matches: Sequence[Match], players: Mapping[str, Player], parallel: int, work: Path, expected_turns: int
) -> list[Episode]:
    """Plays the matches, going on from the turns that `work` holds. The processes take every so many each."""
    paths = {match.id: work / f"turns-{n}.jsonl" for n, match in enumerate(matches)}
    resumed = [replace(match, opening=_read(paths[match.id])) for match in matches[ranks.rank() :: ranks.count()]]
    done = sum(turn.kept != DROPPED for match in resumed for turn in match.opening)
    own_turns = expected_turns // ranks.count()
    with progress_bar("play", own_turns, "turn", done) as bar:

        def note(match: Match, turn: Turn) -> None:
            with paths[match.id].open("a", encoding="utf-8") as file:
                file.write(turn.model_dump_json() + "\n")
            bar.update(turn.kept != DROPPED and bar.n < own_turns)

        played = ranks.merge({episode.id: episode for episode in play(task, resumed, players, parallel, note)})
    return [played[match.id] for match in matches]


def _read(path: Path) -> list[Turn]:
    if not path.exists():
        return []
    *lines, torn = path.read_bytes().split(b"\n")
    if torn:  # a stop came in the middle of a write
        write_text(path, b"".join(line + b"\n" for line in lines).decode())
    return [Turn.model_validate_json(line) for line in lines]
