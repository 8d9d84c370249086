"""Side branches of a hearer's row, in which it names the game's secret. They exist only in training."""

from collections.abc import Mapping

from foresight.episode import Episode
from foresight.games import Secret, Task
from foresight.models.chat import Chat, ContextError
from foresight.models.packing import share_prefixes
from foresight.models.scoring import Span
from foresight.runtime import notice_once
from foresight.training.data.encode import seat_spans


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
                spans[index] = _branch(chat, asked.row[: asked.start], secret)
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
