"""Have a player put scripted dialogues in its own words, keeping only what the rules confirm."""

from collections.abc import Sequence

from foresight.episode import Episode
from foresight.games import Task
from foresight.rollout.players.base import Ask, Player
from foresight.rollout.replay import replay
from foresight.seeds import derive_seed

_REQUEST = (
    "Reword this line of a word game. Keep its meaning, its key words and any sentence that begins with "
    '"I know" exactly as they are. Reply with the new line only.\n\n{}'
)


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
