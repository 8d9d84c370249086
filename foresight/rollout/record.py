"""Plays long lists of matches resumably.

`record` saves whole games, which is enough where they are short. A GAMABench table can take an hour, so
`play_with_journal` saves every turn. Replies from an endpoint cost money in any stage, online RL included, so
`runtime.paid_replies` keeps those by themselves.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from foresight.episode import DROPPED, Episode, Turn
from foresight.games import Task
from foresight.io import read_lines, read_models, write_models, write_text
from foresight.rollout.conduct import FIRST_GAMES
from foresight.rollout.play import Match, has_service, play
from foresight.rollout.players.base import Player
from foresight.runtime import progress_bar, ranks

Vet = Callable[[list[Episode]], None] | None


class Play(Protocol):
    """Plays matches, and calls `on_end` with each episode that can be kept as soon as it ends."""

    def __call__(self, matches: Sequence[Match], *, on_end: Callable[[Episode], None]) -> list[Episode]: ...


def part_for(players: Mapping[str, Player], parallel: int) -> int:
    """Returns how many games a process plays between saves. The table runs empty at each, which idles a service."""
    return parallel * (64 if has_service(players) else 4)


def record(matches: Sequence[Match], play: Play, part_size: int, work: Path, vet: Vet = None) -> Iterator[Episode]:
    """Plays all the matches, then reads them back. Each part is kept in `work`, so a kill costs one at most.

    The processes share each part, and all get every episode. Only the first one's `work` counts.
    `vet` is shown the first games of a long list as soon as they have ended, and may raise.
    """
    part_size, is_long = part_size * ranks.count(), len(matches) > 2 * FIRST_GAMES
    done = ranks.from_first(lambda: sum(1 for part in work.glob("games-*.jsonl") for _ in read_lines(part)))
    with progress_bar("play", len(matches), "game", done) as bar:
        for start in range(done, len(matches), part_size):
            part = matches[start : start + part_size]
            _play_part(part, play, work / f"games-{start:09d}.jsonl", bar, vet if not start and is_long else None)
            bar.update(start + len(part) - bar.n)
    episodes = (episode for part in sorted(work.glob("games-*.jsonl")) for episode in read_models(Episode, part))
    return iter(ranks.from_first(lambda: list(episodes))) if ranks.count() > 1 else episodes


def _play_part(matches: Sequence[Match], play: Play, path: Path, bar: Any, vet: Vet) -> None:
    """Whatever stops the run, the games that have ended are kept all the same."""
    rescued = path.with_name("rescued.jsonl")
    ended = ranks.from_first(lambda: {e.id: e for e in (read_models(Episode, rescued) if rescued.exists() else ())})
    own = ranks.share([match for match in matches if match.id not in ended])
    first = {match.id for match in own[:FIRST_GAMES]}  # and not the first to end, as forfeits end early

    def note(episode: Episode) -> None:
        ended[episode.id] = episode
        bar.update()
        if vet and episode.id in first and len(first) >= FIRST_GAMES / 2 and first <= ended.keys():
            vet([ended[one] for one in sorted(first)])

    try:
        ended |= ranks.merge({episode.id: episode for episode in play(own, on_end=note)})
        write_models(path, (ended[match.id] for match in matches))
    except BaseException:
        if ended:
            write_models(rescued, ended.values())
        raise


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
