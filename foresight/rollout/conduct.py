"""Can a player follow a game's rules? How its games end, and how many of its replies are no move."""

from collections import Counter
from collections.abc import Callable, Iterable

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import Record
from foresight.runtime import printable

FIRST_GAMES = 64


def conduct(episodes: Iterable[Episode]) -> Record:
    """Returns the shares of each outcome and of invalid and cut-off replies, with sample replies of each kind."""
    outcomes, replies, samples = Counter[str](), Counter[str](), dict[str, list[str]]()
    wins = Counter[str]()
    for episode in episodes:
        outcomes[episode.outcome] += 1
        if len(episode.payoffs) == len(episode.seats):  # where every round is paid, a reward above 0 is not a win
            wins.update({f"{paid.role} of {episode.instance.game}": int(paid.reward > 0) for paid in episode.payoffs})
        for turn in episode.turns:
            replies.update(all=1, invalid=turn.invalid, cut_off=turn.cut_off)
        last = next((turn for turn in episode.turns if turn.invalid), episode.turns[-1])
        samples[episode.outcome] = [*samples.get(episode.outcome, ()), f"{last.role}: {last.text}"][:2]
    shares = {outcome: count / outcomes.total() for outcome, count in outcomes.most_common()}
    faults = {fault: replies[fault] / max(1, replies["all"]) for fault in ("invalid", "cut_off")}
    counts = {"games": outcomes.total(), "replies": replies["all"], "wins": dict(wins)}
    return counts | {"outcomes": shares, **faults, "samples": samples}


def in_words(found: Record) -> str:
    """Writes out what `conduct` found, with the reply that ended a game of each outcome."""
    lines = ["{games} games, {replies} replies, {invalid:.0%} invalid and {cut_off:.0%} cut off.".format(**found)]
    for outcome, share in found["outcomes"].items():
        lines += [f"  {share:.0%} {outcome}", *(f"      {printable(text[:200])}" for text in found["samples"][outcome])]
    return "\n".join([*lines, *(f"The {seat} won no game." for seat, count in found["wins"].items() if not count)])


def refuse_unusable(is_unusable: Callable[[Episode], bool], remedy: str, first: list[Episode]) -> None:
    """Stops a stage if nine in ten of its first games are of no use, as the rest would be no better."""
    if sum(map(is_unusable, first)) >= 0.9 * len(first):
        raise UserError(f"Nearly all of the first games are unusable: {in_words(conduct(first))}\n{remedy}")
