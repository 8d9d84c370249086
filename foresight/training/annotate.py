"""Games as they were trained on, for people to read."""

from collections.abc import Iterable, Iterator

from foresight.episode import Credit, Episode
from foresight.training.samples import Sample


def with_credit(episodes: Iterable[Episode], samples: Iterable[Sample]) -> Iterator[Episode]:
    """Each trained turn gets its return, advantage and foresight term."""
    trained = {(sample.row.episode, sample.turn.index): sample for sample in samples if sample.weight}
    for episode in episodes:
        for index, turn in enumerate(episode.turns):
            if sample := trained.get((episode.id, index)):
                value = sample.turn.discounted_return
                turn.credit = Credit(discounted_return=value, advantage=sample.advantage, foresight=sample.foresight)
        yield episode
