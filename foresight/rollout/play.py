"""Many games at once, so that each player answers all its seats in one batch."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foresight.episode import Episode, Instance, Seat, Turn
from foresight.games import Task
from foresight.games.base import Game
from foresight.rollout.players.base import Ask, Player
from foresight.rollout.replay import replay, take_turn
from foresight.seeds import derive_seed


@dataclass(frozen=True)
class Match:
    """A match is a game to be played."""

    id: str
    instance: Instance
    seed: int  # of the game: its wording and shuffles. With `id`, it also seeds each reply
    players: Mapping[str, str]  # role -> the name of a player. The task's fixed players have the other roles
    learner: str | None = None  # the name of the player that is being trained or evaluated
    opening: Sequence[Turn] = ()  # turns that have been played already
    branches: bool = False  # if so, chance after the opening is this match's own


@dataclass
class _Table:
    match: Match
    game: Game[Any]
    turns: list[Turn]
    mid_turn: bool = False  # the game has heard a reply that `turns` lacks

    @classmethod
    def set_up(cls, task: Task, match: Match) -> "_Table":
        game = task.start(match.instance, match.seed)
        if len(match.players) < len(game.roles):
            seating = {role: fixed.name for role, fixed in task.fixed_players(game.name).items()} | dict(match.players)
            match = replace(match, players={role: seating[role] for role in game.roles})
        replay(game, [(turn.role, turn.text) for turn in match.opening])
        if match.branches:
            game.rng.seed(derive_seed(match.seed, match.id))
        return cls(match, game, list(match.opening))

    def seat(self, role: str) -> str:
        return f"{self.match.id}/{role}"

    def ask(self, role: str) -> Ask:
        seed = derive_seed(self.match.seed, self.match.id, len(self.turns), role)
        past = [turn for turn in self.turns if turn.role == role]
        return Ask(self.seat(role), self.game, role, self.game.observe(role), seed, past)


def play(
    task: Task,
    matches: Sequence[Match],
    players: Mapping[str, Player],
    parallel: int | None = None,
    on_turn: Callable[[Match, Turn], None] | None = None,
    on_end: Callable[[Episode], None] | None = None,
) -> list[Episode]:
    """Plays the matches, and returns their episodes in the same order.

    With `parallel`, only so many pairs of seats are in play, and each game that ends makes room for the next.
    """
    queue, live, episodes = deque(matches), list[_Table](), dict[str, Episode]()
    while live or queue:
        free = 2 * (parallel or math.inf) - sum(len(table.match.players) for table in live)
        while queue and (len(queue[0].players) <= free or not live):
            live.append(_Table.set_up(task, queue.popleft()))
            free -= len(live[-1].match.players)
        try:
            for table, turn in _take_turns(live, players):
                if on_turn:
                    on_turn(table.match, turn)
        finally:  # if a player or a game server fails, what has ended is still handed over
            ended = [table for table in live if table.game.outcome and not table.mid_turn]
            for table in ended:
                episodes[table.match.id] = _episode(table, players)
                if on_end:
                    on_end(episodes[table.match.id])
            for table in ended:  # only now, since a player that has failed may fail at this too
                for role, name in table.match.players.items():
                    players[name].leave(table.seat(role))
        live = [table for table in live if not table.game.outcome]
    return [episodes[match.id] for match in matches]


def _take_turns(tables: Sequence[_Table], players: Mapping[str, Player]) -> Iterator[tuple[_Table, Turn]]:
    # Every seat looks before any seat speaks, so that simultaneous moves cannot leak.
    waiting: dict[str, list[tuple[_Table, Ask]]] = defaultdict(list)
    for table in tables:
        for role in table.game.to_move():
            waiting[table.match.players[role]].append((table, table.ask(role)))
    for name, seats in waiting.items():
        for (table, ask), reply in zip(seats, players[name].speak([ask for _, ask in seats]), strict=True):
            table.mid_turn = True
            table.turns.append(take_turn(table.game, ask.role, ask.observation, reply))
            table.mid_turn = False
            yield table, table.turns[-1]


def _episode(table: _Table, players: Mapping[str, Player]) -> Episode:
    match, game = table.match, table.game
    assert game.outcome is not None
    seats = [
        Seat(role=role, player=name, learner=name == match.learner, sampling=players[name].sampling(game))
        for role, name in match.players.items()
        if role not in game.officials
    ]
    return Episode(
        id=match.id,
        instance=match.instance,
        seed=match.seed,
        seats=seats,
        turns=table.turns,
        payoffs=game.payoffs,
        outcome=game.outcome,
        table_score=game.table_score,
    )
