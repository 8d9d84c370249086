"""Side branches of a hearer's row, in which it names the game's secret. They exist only in training."""

from collections.abc import Iterable, Sequence

from foresight.algorithms.sample import Sample
from foresight.episode import Episode
from foresight.games import Task
from foresight.games.base import Secret
from foresight.models.chat import Chat, ContextError
from foresight.models.packing import share_prefixes
from foresight.models.scoring import Span
from foresight.runtime.progress import notice_once
from foresight.training.encode import seat_spans


def secret_spans(task: Task, chat: Chat, dialogues: Iterable[Sequence[Sample]]) -> dict[Sample, Span]:
    """Returns, for each turn of a hearer, the secret's tokens in a reply that names it in that turn's place."""
    spans, secrets = {}, dict[tuple[str, str, int], Secret | None]()
    for dialogue in dialogues:
        episode = dialogue[0].episode
        if episode is None or not task.game_of(episode).declares_secret():
            continue
        deal = (episode.instance.game, episode.instance.key, episode.seed)  # which the plays of a group share
        if deal not in secrets:
            secrets[deal] = task.start(episode.instance, episode.seed).secret_to_find()
        if secret := secrets[deal]:
            for turn in (turn for turn in dialogue if turn.role in secret.hearers):
                try:
                    spans[turn] = _branch(chat, _prompt(chat, episode, turn, secret), secret)
                except ContextError:
                    notice_once("Some turns leave no room in chat.context to ask for the secret, and are not asked.")
    return spans


def _prompt(chat: Chat, episode: Episode, turn: Sample, secret: Secret) -> list[int]:
    """Without a question, this is the very prompt of the turn, so packing reads it only once."""
    span = turn.span
    if secret.question:
        *earlier, last = (other for other in episode.turns[: turn.index + 1] if other.role == turn.role)
        asked = last.model_copy(update={"observation": f"{last.observation}\n{secret.question}", "text": secret.reply})
        span = seat_spans([*earlier, asked], chat, as_sampled=False)[-1]
    return span.row[: span.start]


def _branch(chat: Chat, prompt: list[int], secret: Secret) -> Span:
    reply = chat.encode_piece(secret.reply, first=True)
    if len(prompt) + len(reply) > chat.context:
        raise ContextError
    lead = share_prefixes(chat.encode_piece(secret.lead, first=True), reply)  # a token may straddle the two
    return Span(prompt + reply, len(prompt) + lead, len(prompt) + len(reply))
