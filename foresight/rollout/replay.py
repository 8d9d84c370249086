"""Put given utterances through a game's rules: saved ones, or a player's rewording of a scripted dialogue."""

from collections.abc import Iterable, Sequence
from typing import Any

from foresight.episode import ONGOING, Episode, Instance, Seat, Turn
from foresight.games import Game, Task
from foresight.io import Record
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.seeds import derive_seed

_REQUEST = (
    "Reword this line of a word game. Keep its meaning, its key words and any sentence that begins with "
    '"I know" exactly as they are. Reply with the new line only.\n\n{}'
)


def take_turn(game: Game[Any], role: str, observation: str, reply: Reply) -> Turn:
    """Plays one reply in the game, and returns the turn that records it."""
    simultaneous, text = game.simultaneous, _storable(reply.text)
    valid = game.act(role, text)
    return Turn(
        role=role,
        round=game.round,
        observation=observation,
        text=text,
        simultaneous=simultaneous,
        invalid=not valid,
        cut_off=reply.cut_off,
        kept=None if game.kept == text and valid else game.kept,
        tokens=reply.tokens,
        forgot=reply.forgot,
        weighed=[one.model_copy(update={"text": _storable(one.text)}) for one in reply.weighed],
    )


def episode_of(game: Game[Any], name: str, of: Instance, seed: int, seats: list[Seat], turns: list[Turn]) -> Episode:
    """Returns the record of a game as it stands."""
    result: Record = {"payoffs": game.payoffs, "outcome": game.outcome or ONGOING, "table_score": game.table_score}
    return Episode(id=name, instance=of, seed=seed, seats=seats, turns=turns, **result)


def _storable(text: str) -> str:
    """Half an emoji has no form in UTF-8, so it becomes the replacement character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def replay(game: Game[Any], history: Iterable[tuple[str, str]]) -> list[Turn]:
    """Plays (role, text) pairs until the game ends. Raises ValueError if a role speaks out of turn."""
    turns: list[Turn] = []
    for role, text in history:
        if game.outcome:
            break
        if role not in game.roles:
            role = {name.casefold(): name for name in game.roles}.get(role.casefold(), role)
        if role not in game.to_move():
            raise ValueError(f"message {len(turns) + 1} should be the {game.to_move()[0]}'s, not {role!r}")
        turns.append(take_turn(game, role, game.observe(role), Reply(text)))
    return turns


def reword(task: Task, episodes: Sequence[Episode], player: Player) -> list[Episode]:
    """Returns the episodes with each line as the player puts it, wherever that leaves the game the same."""
    reworded = list(episodes)
    for index in range(max(len(episode.turns) for episode in episodes)):
        waiting = [i for i, episode in enumerate(reworded) if index < len(episode.turns)]
        asks = [_ask(task, reworded[i], index) for i in waiting]
        for i, ask, reply in zip(waiting, asks, player.speak(asks), strict=True):
            player.leave(ask.seat)
            if not reply.cut_off:
                reworded[i] = _with_line(task, reworded[i], index, reply.text)
    return reworded


def _ask(task: Task, episode: Episode, index: int) -> Ask:
    turn, game = episode.turns[index], task.start(episode.instance, episode.seed)
    return Ask(episode.id, game, turn.role, _REQUEST.format(turn.text), derive_seed(episode.seed, "reword", index))


def _with_line(task: Task, episode: Episode, index: int, line: str) -> Episode:
    """The episode with one line replaced, or unchanged if that would alter the game."""
    game = task.start(episode.instance, episode.seed)
    turns = replay(game, [(turn.role, line if i == index else turn.text) for i, turn in enumerate(episode.turns)])
    same_game = game.outcome == episode.outcome and len(turns) == len(episode.turns)
    faithful = same_game and game.same_move(episode.turns[index].text, line)
    return episode.model_copy(update={"turns": turns}) if faithful else episode
