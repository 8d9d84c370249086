"""Games as they were trained on, for people to read."""

from collections.abc import Iterable, Iterator

from foresight.episode import Credit, Episode
from foresight.train.moves import Move


def with_credit(episodes: Iterable[Episode], moves: Iterable[Move]) -> Iterator[Episode]:
    """Each trained turn gets its return, advantage and foresight term."""
    trained = {(move.row.episode, move.turn.index): move for move in moves if move.weight}
    for episode in episodes:
        for index, turn in enumerate(episode.turns):
            if move := trained.get((episode.id, index)):
                value = move.turn.discounted_return
                turn.credit = Credit(discounted_return=value, advantage=move.advantage, foresight=move.foresight)
        yield episode
