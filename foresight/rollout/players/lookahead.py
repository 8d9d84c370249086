"""`lookahead:PLAYER` draws a few replies, plays each out against a model of the other seats, and says the best.

That model is PLAYER itself, and never the real partner. The play-outs are in games drawn to fit what the seat has seen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean

from foresight.config.schema import Config
from foresight.episode import Turn, Weighed
from foresight.games import Task
from foresight.io import Input, Record
from foresight.rollout.imagine import draw_world
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.seeds import derive_seed

LOOKAHEAD = "lookahead:"
SUFFIX = "-lookahead"  # after the name that a checkpoint's results go by


def search_inputs(config: Config, label: str) -> dict[str, Input]:
    """Returns the size of a player's search as a stage's input, which a stage without search then lacks."""
    return {f"look-ahead of {label}": f"{config.lookahead.replies} replies, {config.lookahead.playouts} play-outs"}


def search_temperature(temperature: float) -> float:
    """Greedy decoding would draw one reply several times, and leave nothing to choose from."""
    return temperature or 1.0


def draw_replies(player: Player, asks: Sequence[Ask], count: int) -> list[list[Reply]]:
    """Returns `count` independent replies to each ask. The player remembers none of them."""
    copies = [replace(a, seat=f"{a.seat}#{n}", seed=derive_seed(a.seed, n)) for a in asks for n in range(count)]
    replies = player.speak(copies)
    for copy in copies:
        player.leave(copy.seat)
    return [replies[start : start + count] for start in range(0, len(replies), count)]


class LookaheadPlayer(Player):
    """Its replies are chosen and not sampled, so it has no `sampling` by which RL could take them for its own."""

    def __init__(self, name: str, policy: Player, config: Config) -> None:
        self.name, self.policy = name, policy
        self.settings, self.parallel = config.lookahead, config.runtime.parallel_games

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        at_once = max(1, self.parallel // self.settings.replies)
        return [reply for n in range(0, len(asks), at_once) for reply in self._search(asks[n : n + at_once])]

    def _search(self, asks: Sequence[Ask]) -> Iterator[Reply]:
        games = {ask.game.name: ask.game for ask in asks}
        task = Task({name: g.settings for name, g in games.items()}, rules={name: type(g) for name, g in games.items()})
        drawn = draw_replies(self.policy, asks, self.settings.replies)
        choices = [list({reply.text: reply for reply in replies}.values()) for replies in drawn]
        matches = [m for ask, own in zip(asks, choices, strict=True) for m in self._playouts(task, ask, own)]
        ended = iter(play(task, matches, {self.name: self.policy}, self.parallel))
        for ask, replies in zip(asks, choices, strict=True):
            if len(replies) == 1:
                yield replies[0]
                continue
            playouts = range(self.settings.playouts)
            values = [fmean(ask.game.score(next(ended), ask.role) for _ in playouts) for _ in replies]
            weighed = [Weighed(text=reply.text, value=value) for reply, value in zip(replies, values, strict=True)]
            yield replace(replies[values.index(max(values))], weighed=weighed)

    def _playouts(self, task: Task, ask: Ask, replies: Sequence[Reply]) -> Iterator[Match]:
        """All the replies meet the same worlds, so that luck in those does not choose between them."""
        rng, seats = Random(derive_seed(ask.seed, "worlds")), dict.fromkeys(ask.game.roles, self.name)
        worlds = [draw_world(task, ask, rng) for _ in range(self.settings.playouts if len(replies) > 1 else 0)]
        for r, reply in enumerate(replies):
            said: Record = {"observation": ask.observation, "text": reply.text, "tokens": reply.tokens}
            turn = Turn(role=ask.role, round=ask.game.coming_round(), **said)
            for w, world in enumerate(worlds):
                yield Match(f"{ask.seat}#{r}.{w}", world.instance, world.seed, seats, opening=[*world.opening, turn])
