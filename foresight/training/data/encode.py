"""Encode a seat's turns as spans of token rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from foresight.episode import REWARDED, Episode, Turn
from foresight.errors import UserError
from foresight.models.chat import Chat, ContextError, View
from foresight.models.scoring import Span
from foresight.runtime import log

SideBranches = Callable[[Episode, Mapping[int, Span]], Iterable[Span]]
"""Given an episode and the spans of its replies, by their index in it, this returns further spans."""


def seat_spans(turns: Iterable[Turn], chat: Chat, as_sampled: bool) -> list[Span]:
    """Return one span for each turn; consecutive turns share a row. Text is encoded only if not `as_sampled`."""
    view = View(chat)
    row: list[int] = []
    spans = []
    for turn in turns:
        if as_sampled:
            assert turn.tokens is not None
            new_row, prompt, reply = turn.tokens.new_row, turn.tokens.prompt, turn.tokens.reply
        else:
            reply = chat.encode_reply(turn.text)
            if turn.cut_off and len(reply) > 1:
                reply.pop()  # it never ended, so it must not teach ending there
            new_row, prompt = view.show(turn.observation, len(reply))
            view.record(reply, turn.text)
            view.amend(turn.kept)
        if new_row:
            row = []
        row += prompt + reply
        allowed = turn.tokens.allowed if as_sampled and turn.tokens else None
        spans.append(Span(row, len(row) - len(reply), len(row), allowed))
    return spans


@dataclass(frozen=True)
class Example:
    """One dialogue to imitate: the spans of its replies, and its weight in the loss."""

    spans: list[Span]
    weight: float = 1.0


def imitation_examples(
    episodes: Iterable[Episode], chat: Chat, winners_only: bool = False, side_branches: SideBranches | None = None
) -> list[Example]:
    """Encode episodes for imitation, leaving out those that do not fit the context.

    With `winners_only`, only seats with a positive reward are imitated. An episode without payoffs, such as an
    instruction row, has no loser to leave out. `side_branches` adds more spans to imitate.
    """
    examples, too_long, punished = [], 0, 0
    for episode in episodes:
        roles = [seat.role for seat in episode.seats]
        if winners_only and episode.payoffs:
            roles = [role for role in roles if episode.reward(role) > 0]
        try:
            replies = {index: span for role in roles for index, span in _imitated_spans(episode, role, chat).items()}
        except ContextError:
            too_long += 1
            continue
        spans = [*replies.values(), *(side_branches(episode, replies) if side_branches else ())]
        if spans and episode.weight:
            examples.append(Example(spans, episode.weight))
            punished += episode.outcome == REWARDED and any(episode.reward(role) < 0 for role in roles)
    if punished:
        log.warning("%d rows with a negative reward are imitated. In SFT, sft.winners_only leaves them out.", punished)
    report_too_long(too_long, len(examples), chat)
    return examples


def _imitated_spans(episode: Episode, role: str, chat: Chat) -> dict[int, Span]:
    """A turn that is context only stays in the row, where later turns read it, but has no span to learn from."""
    turns = {index: turn for index, turn in enumerate(episode.turns) if turn.role == role}
    spans = seat_spans(turns.values(), chat, as_sampled=False)
    return {index: span for index, span in zip(turns, spans, strict=True) if not turns[index].context_only}


def report_too_long(too_long: int, kept: int, chat: Chat) -> None:
    """Warn of the episodes that were too long for the context, and refuse to go on if none was kept."""
    message = f"{too_long} episodes do not fit the context of {chat.context} tokens (chat.context)"
    if not kept:
        cause = message if too_long else "no episode has a turn to learn from (is winners_only on?)"
        raise UserError(f"Nothing is left to train on: {cause}.")
    if too_long:
        log.warning("%s, and are left out.", message)
