"""Play a long list of matches resumably, and say how they went."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from foresight.episode import Episode
from foresight.files import read_lines, read_models, write_models
from foresight.progress import log, progress_bar
from foresight.rollout.play import Match


def record(
    matches: Sequence[Match], play: Callable[[Sequence[Match]], list[Episode]], parallel: int, work: Path
) -> Iterator[Episode]:
    """Plays all the matches, then reads them back. Each part is kept in `work`, so a stop costs one at most."""
    part_size = 4 * parallel  # the batch runs empty only at the end of a part
    done = sum(1 for part in work.glob("games-*.jsonl") for _ in read_lines(part))
    with progress_bar("play", len(matches), "game", done) as bar:
        for start in range(done, len(matches), part_size):
            episodes = play(matches[start : start + part_size])
            write_models(work / f"games-{start:09d}.jsonl", episodes)
            bar.update(len(episodes))
    return (episode for part in sorted(work.glob("games-*.jsonl")) for episode in read_models(Episode, part))


def report_outcomes(episodes: Iterable[Episode]) -> None:
    """Says how games ended, and warns of a role that never won."""
    outcomes: Counter[str] = Counter()
    wins: Counter[tuple[str, str]] = Counter()
    replies: Counter[str] = Counter()
    for episode in episodes:
        outcomes[f"{episode.outcome} on the {episode.turns[-1].role}'s turn"] += 1
        # Where every round is paid, a reward above 0 is not a win.
        for seat in episode.seats if len(episode.payoffs) == len(episode.seats) else []:
            wins[episode.instance.game, seat.role] += episode.reward(seat.role) > 0
        for turn in episode.turns:
            replies.update(all=1, invalid=turn.invalid, cut_off=turn.cut_off)
    log.info("Endings: %s.", "; ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    log.info("Replies: %d, of which %d invalid and %d cut off.", *map(replies.get, ("all", "invalid", "cut_off")))
    for (game, role), count in wins.items():
        if not count:
            log.warning("The %s won no game of %s, so it has no success to learn from.", role, game)
