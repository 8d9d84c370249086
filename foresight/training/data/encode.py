"""Encode a seat's turns as spans of token rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from foresight.episode import Episode, Turn
from foresight.errors import UserError
from foresight.games import Secret, Task
from foresight.models.chat import Chat, ContextError, View
from foresight.models.packing import share_prefixes
from foresight.models.scoring import Span
from foresight.runtime import log, notice_once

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
        spans.append(Span(row, len(row) - len(reply), len(row), allowed, turn.role))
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
    examples, too_long = [], 0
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
    report_too_long(too_long, len(examples), chat)
    return examples


def _imitated_spans(episode: Episode, role: str, chat: Chat) -> dict[int, Span]:
    """A turn that is context only stays in the row, where later turns read it, but has no span to learn from."""
    turns = {index: turn for index, turn in enumerate(episode.turns) if turn.role == role}
    spans = seat_spans(turns.values(), chat, as_sampled=False)
    return {index: span for index, span in zip(turns, spans, strict=True) if not turns[index].context_only}


def report_too_long(too_long: int, kept: int, chat: Chat) -> None:
    """Warn of the episodes that were too long for the context, and refuse to go on if they are many."""
    message = f"{too_long} episodes do not fit the context of {chat.context} tokens (chat.context)"
    if not kept or too_long > max(1, kept / 10):  # those that are left would be the short ones
        cause = message if too_long else "no episode has a turn to learn from (is sft.winners_only or reward's on?)"
        raise UserError(f"Too little is left to train on: {cause}.")
    if too_long:
        log.warning("%s, and are left out.", message)


def secret_spans(task: Task, chat: Chat, episode: Episode, replies: Mapping[int, Span]) -> dict[int, Span]:
    """Returns, for each turn of a hearer, the secret's tokens in a reply that names it in that turn's place.

    `replies` holds the spans of the turns that were really made. Both are keyed by the turn's index in the episode.
    """
    if not task.game_of(episode).declares_secret():
        return {}
    secret, spans = task.start(episode.instance, episode.seed).secret_to_find(), {}
    for index, reply in replies.items():
        if secret and episode.turns[index].role in secret.hearers:
            try:
                asked = _with_question(chat, episode, index, secret) if secret.question else reply
                spans[index] = replace(_branch(chat, asked.row[: asked.start], secret), role=reply.role)
            except ContextError:
                notice_once("Some turns leave no room in chat.context to ask for the secret, and are not asked.")
    return spans


def _with_question(chat: Chat, episode: Episode, index: int, secret: Secret) -> Span:
    """Encodes the hearer's row anew. Without a question it is the turn's own, which packing reads only once."""
    *earlier, last = (turn for turn in episode.turns[: index + 1] if turn.role == episode.turns[index].role)
    asked = last.model_copy(update={"observation": f"{last.observation}\n{secret.question}", "text": secret.reply})
    return seat_spans([*earlier, asked], chat, as_sampled=False)[-1]


def _branch(chat: Chat, prompt: list[int], secret: Secret) -> Span:
    reply = chat.encode_piece(secret.reply, first=True)
    if len(prompt) + len(reply) > chat.context:
        raise ContextError
    lead = share_prefixes(chat.encode_piece(secret.lead, first=True), reply)  # a token may straddle the two
    return Span(prompt + reply, len(prompt) + lead, len(prompt) + len(reply))
