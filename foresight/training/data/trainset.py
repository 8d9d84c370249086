"""Reward labelling: episodes become one row per seat, with a return for each turn.

Advantages are left to the trainer, so that every algorithm can share one trainset.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from pydantic import Field

from foresight.algorithms.rewards import Rewards, balancing_weights
from foresight.episode import Episode, Seat, Stored
from foresight.errors import UserError
from foresight.io import FORMAT, chunks
from foresight.models.chat import Chat, ContextError
from foresight.models.loading import precision_of
from foresight.models.scoring import Scorer, Span
from foresight.training.data.encode import report_too_long, seat_spans


class LabelledTurn(Stored):
    """One turn of a trainset's row: where its reply lies in the row, and what it earned."""

    index: int  # among all the episode's turns
    round: int
    simultaneous: bool = False
    start: int
    end: int
    text: str
    discounted_return: float
    logprobs: list[float]
    allowed: list[list[int]] | None = None
    context_only: bool = Field(default=False, exclude_if=lambda value: not value)


class SeatRow(Stored):
    """A row of the trainset holds all that one seat read and wrote, as token ids."""

    format: int = FORMAT
    episode: str
    game: str
    group: str  # shared by the plays of one instance with one seating
    role: str
    outcome: str
    reward: float
    decay: float
    weight: float  # 0 for another player's seat, which is here only to be looked ahead to
    precision: str  # in which `logprobs` were computed
    input_ids: list[int]
    turns: list[LabelledTurn]

    @property
    def spans(self) -> list[Span]:
        """Returns each turn's reply, as a span of the row."""
        return [Span(self.input_ids, turn.start, turn.end, turn.allowed, self.role) for turn in self.turns]


_CHUNK = 2048  # episodes that are scored together


def label(
    episodes: Iterable[Episode],
    chat: Chat,
    rewards: Rewards,
    policy: str,
    temperature: float,
    load_scorer: Callable[[], Scorer],
    progress: str | None = None,
    may_be_empty: bool = False,
) -> Iterator[SeatRow]:
    """Yields each seat's rows. What `policy` sampled at `temperature` keeps its ids; all else is scored now."""
    too_long, trained, scorer = 0, 0, functools.cache(load_scorer)
    for chunk in chunks(episodes, _CHUNK):
        rows: list[SeatRow] = []
        scored = [*filter(rewards.are_known, chunk)]
        if len(scored) < len(chunk) / 2 and len(chunk) > 8:
            raise UserError(f"The judge scored only {len(scored)} of {len(chunk)} games. Choose a better one.")
        for episode in scored:
            seats = [s for s in episode.seats if episode.reward(s.role) > 0 or not rewards.settings.winners_only]
            returns, decay = rewards.returns(episode), rewards.decay(episode)
            try:
                by_seat = [_seat_rows(episode, s, chat, returns[s.role], decay, policy, temperature) for s in seats]
                rows += itertools.chain(*by_seat)
            except ContextError:
                too_long += 1
        if unscored := [row for row in rows if not row.precision]:
            _score(unscored, scorer(), progress)
        trained += sum(row.weight > 0 for row in rows)
        yield from rows
    if too_long or not may_be_empty:
        report_too_long(too_long, trained, chat)


def balanced(read_rows: Callable[[], Iterable[SeatRow]]) -> Iterator[SeatRow]:
    """Weights the rows so that each role counts the same. They are read twice."""
    weights = balancing_weights((row.game, row.role) for row in read_rows() if row.weight for _ in row.turns)
    for row in read_rows():
        row.weight *= weights.get((row.game, row.role), 0.0)
        yield row


def _seat_rows(
    episode: Episode, seat: Seat, chat: Chat, returns: list[float], decay: float, policy: str, temperature: float
) -> list[SeatRow]:
    sampling = seat.sampling
    if sampling and (sampling.policy, sampling.temperature) != (policy, temperature):
        sampling = None
    indices = [i for i, turn in enumerate(episode.turns) if turn.role == seat.role]
    spans = seat_spans(episode.turns_of(seat.role), chat, as_sampled=sampling is not None)

    def labelled(i: int) -> LabelledTurn:
        turn = episode.turns[indices[i]]
        return LabelledTurn(
            index=indices[i],
            round=turn.round,
            simultaneous=turn.simultaneous,
            start=spans[i].start,
            end=spans[i].end,
            text=turn.text,
            discounted_return=returns[i],
            logprobs=turn.tokens.logprobs if sampling and turn.tokens else [],
            allowed=turn.tokens.allowed if sampling and turn.tokens else None,
            context_only=turn.context_only,
        )

    return [
        SeatRow(
            episode=episode.id,
            game=episode.instance.game,
            group="/".join([episode.instance.key, *(other.player for other in episode.seats)]),
            role=seat.role,
            outcome=episode.outcome,
            reward=episode.reward(seat.role),
            decay=decay,
            weight=episode.weight if seat.learner else 0.0,
            precision=sampling.precision if sampling else "",
            input_ids=ids,
            turns=[labelled(i) for i in members],
        )
        for ids, members in itertools.groupby(range(len(spans)), key=lambda i: spans[i].row)
    ]


def _score(rows: Sequence[SeatRow], scorer: Scorer, progress: str | None) -> None:
    logprobs = iter(scorer.logprobs([span for row in rows for span in row.spans], progress))
    for row in rows:
        row.precision = precision_of(scorer.model)
        for turn in row.turns:
            turn.logprobs = next(logprobs).tolist()
