"""Many games at once. A local player answers all its seats in one batch, and no game waits for another's service."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from foresight.episode import Episode, Instance, Seat, Turn
from foresight.games import Game, Task
from foresight.rollout.players.base import Ask, Player, Players, Reply
from foresight.rollout.players.paid import Calls
from foresight.rollout.replay import episode_of, replay, take_turn
from foresight.seeds import derive_seed

OnEnd = Callable[[Episode], None]


@dataclass(frozen=True)
class Match:
    """A game to be played."""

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
    asks: list[Ask] = field(default_factory=list)  # of the seats that are to move, while a service is being asked
    replies: dict[str, Reply] = field(default_factory=dict)  # to those, by role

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

    def hear(self, ask: Ask, reply: Reply) -> Turn:
        self.mid_turn = True
        self.turns.append(take_turn(self.game, ask.role, ask.observation, reply))
        self.mid_turn = False
        return self.turns[-1]


def play(
    task: Task,
    matches: Sequence[Match],
    players: Players,
    parallel: int | None = None,
    on_turn: Callable[[Match, Turn], None] | None = None,
    on_end: OnEnd | None = None,
) -> list[Episode]:
    """Plays the matches, and returns their episodes in the same order.

    With `parallel`, only so many pairs of seats are in play, and each game that ends makes room for the next.
    """
    queue, live, episodes = deque(matches), list[_Table](), dict[str, Episode]()
    with Calls() as calls:
        while live or queue:
            free = 2 * (parallel or math.inf) - sum(len(table.match.players) for table in live)
            while queue and (len(queue[0].players) <= free or not live):
                live.append(_Table.set_up(task, queue.popleft()))
                free -= len(live[-1].match.players)
            try:
                turns = _as_replies_arrive(live, players, calls) if has_service(players) else _in_step(live, players)
                for table, turn in turns:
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


def has_service(players: Players) -> bool:
    """Tells whether any of the players sits behind a service, so that the games will not keep step."""
    return any(player.slots for player in players.values())


def _look(tables: Sequence[_Table]) -> dict[str, list[tuple[_Table, Ask]]]:
    """Every seat looks before any seat speaks, so that simultaneous moves cannot leak. The asks go by player."""
    waiting: dict[str, list[tuple[_Table, Ask]]] = defaultdict(list)
    for table in tables:
        for role in table.game.to_move():
            waiting[table.match.players[role]].append((table, table.ask(role)))
    return waiting


def _speak(player: Player, seats: Sequence[tuple[_Table, Ask]]) -> Iterator[tuple[tuple[_Table, Ask], Reply]]:
    return zip(seats, player.speak([ask for _, ask in seats]), strict=True)


def _in_step(tables: Sequence[_Table], players: Players) -> Iterator[tuple[_Table, Turn]]:
    """Every game makes one move."""
    for name, seats in _look(tables).items():
        for (table, ask), reply in _speak(players[name], seats):
            yield table, table.hear(ask, reply)


def _as_replies_arrive(tables: list[_Table], players: Players, calls: Calls) -> Iterator[tuple[_Table, Turn]]:
    """Those games move whose replies are all there. A game hears them in its own order, whichever came first."""
    local: dict[str, list[tuple[_Table, Ask]]] = defaultdict(list)
    for table in (table for table in tables if not table.asks):
        for name, seats in _look([table]).items():
            table.asks += [ask for _, ask in seats]
            if players[name].slots:
                for _, ask in seats:
                    calls.send(players[name], ask)
            else:
                local[name] += seats
    for name, seats in local.items():
        for (table, ask), reply in _speak(players[name], seats):
            table.replies[ask.role] = reply
    yield from _hear_complete(tables)
    by_game = {id(table.game): table for table in tables}
    for ask, reply in calls.arrived(wait=not local):
        by_game[id(ask.game)].replies[ask.role] = reply
        yield from _hear_complete([by_game[id(ask.game)]])


def _hear_complete(tables: Sequence[_Table]) -> Iterator[tuple[_Table, Turn]]:
    for table in (table for table in tables if len(table.replies) == len(table.asks)):
        asks, table.asks = table.asks, []
        for ask in asks:
            yield table, table.hear(ask, table.replies.pop(ask.role))


def _episode(table: _Table, players: Players) -> Episode:
    match, game = table.match, table.game
    seats = [
        Seat(role=role, player=name, learner=name == match.learner, sampling=players[name].sampling(game, role))
        for role, name in match.players.items()
        if role not in game.officials
    ]
    return episode_of(game, match.id, match.instance, match.seed, seats, table.turns)
