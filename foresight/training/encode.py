"""From a seat's turns to spans of token rows."""

from collections.abc import Iterable
from dataclasses import dataclass

from foresight.episode import Episode, Turn
from foresight.errors import UserError
from foresight.models.chat import Chat, ContextError, View
from foresight.models.scoring import Span
from foresight.runtime.progress import log


def seat_spans(turns: Iterable[Turn], chat: Chat, as_sampled: bool) -> list[Span]:
    """One span for each turn; consecutive turns share a row. Text is encoded only if not `as_sampled`."""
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
    """A dialogue to imitate."""

    spans: list[Span]
    weight: float = 1.0


def imitation_examples(episodes: Iterable[Episode], chat: Chat, winners_only: bool = False) -> list[Example]:
    """An episode without payoffs, such as an instruction row, has no loser to leave out."""
    examples, too_long = [], 0
    for episode in episodes:
        roles = [seat.role for seat in episode.seats]
        if winners_only and episode.payoffs:
            roles = [role for role in roles if episode.reward(role) > 0]
        try:
            spans = [span for role in roles for span in seat_spans(episode.turns_of(role), chat, False)]
        except ContextError:
            too_long += 1
            continue
        if spans and episode.weight:
            examples.append(Example(spans, episode.weight))
    report_too_long(too_long, len(examples), chat)
    return examples


def report_too_long(too_long: int, kept: int, chat: Chat) -> None:
    message = f"{too_long} episodes do not fit the context of {chat.context} tokens (chat.context)"
    if not kept:
        cause = message if too_long else "no episode has a turn to learn from (is winners_only on?)"
        raise UserError(f"Nothing is left to train on: {cause}.")
    if too_long:
        log.warning("%s, and are left out.", message)
