"""PettingZoo's turn-based environments with discrete actions, as text games."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from foresight.errors import UserError, suggest
from foresight.games.external.board import BoardGame, Position
from foresight.io import Record
from foresight.runtime import require


@dataclass(frozen=True)
class Wording:
    """A wording puts an environment's rules, sides, observations and actions into text."""

    rules: str
    sides: Sequence[str]
    view: Callable[[Any, Any], str]  # given the bare environment and the seat's observation
    names: Callable[[Any, int], Sequence[str]]  # of an action


def _grid(cells: Sequence[Sequence[int]]) -> str:
    header = " ".join([" ", *(str(n) for n in range(1, len(cells[0]) + 1))])
    return "\n".join([header, *(" ".join([str(n), *(".XO"[cell] for cell in row)]) for n, row in enumerate(cells, 1))])


def _chess_board(env: Any, observation: Any) -> str:
    ranks = [f"{8 - n} {rank}" for n, rank in enumerate(str(env.board).splitlines())]
    last = [f"Last move: {env.board.peek().uci()}"] if env.board.move_stack else []
    return "\n".join([*last, *ranks, "  a b c d e f g h"])


def _chess_names(env: Any, action: int) -> list[str]:
    """As e2e4; also as e4, and as ChatArena's (4, 1) to (4, 3)."""
    utils = require("pettingzoo.classic.chess.chess_utils", "pettingzoo")
    move = utils.action_to_move(env.board, action, env.agents.index(env.agent_selection))
    (rank, file), (to_rank, to_file) = divmod(move.from_square, 8), divmod(move.to_square, 8)
    to_queen = move.uci()[4:] in ("", "q")
    return [move.uci(), env.board.san(move), *[f"({file}, {rank}) to ({to_file}, {to_rank})"] * to_queen]


_WORDINGS = {
    "tictactoe": Wording(
        "This is tic-tac-toe: three in a line win. A move is (row, column).",
        ("X", "O"),
        lambda env, _: _grid([env.board.squares[row::3] for row in range(3)]),
        lambda _, action: [f"({action % 3 + 1}, {action // 3 + 1})"],
    ),
    "connect_four": Wording(
        "This is Connect Four: drop a piece into a column, and four in a line win.",
        ("X", "O"),
        lambda env, _: _grid([env.board[at : at + 7] for at in range(0, 42, 7)]),
        lambda _, action: [str(action + 1)],
    ),
    "chess": Wording("This is chess. White's pieces are capitals.", ("White", "Black"), _chess_board, _chess_names),
}


class PettingZooGame(BoardGame):
    """A turn-based PettingZoo environment with discrete actions is played in text."""

    reward_range = (-1.0, 1.0)
    env_id: ClassVar[str]
    wording: ClassVar[Wording]

    def rules(self, seat: int) -> str:
        return f"{self.wording.rules} You play {self.wording.sides[seat]}."

    def begin(self, data: Record) -> Position | None:
        self.env = require("pettingzoo", "pettingzoo").make("aec", self.env_id)
        self.env.reset(seed=self.rng.randrange(2**31))
        return self._look()

    def step(self, action: int) -> Position | None:
        self.env.step(action)
        self.pay_seats([self.env.rewards.get(agent, 0) for agent in self.env.possible_agents])
        return self._look()

    def _look(self) -> Position | None:
        env = self.env
        while env.agents and any(env.last(observe=False)[2:4]):
            env.step(None)  # a seat that is out
        if not env.agents:
            return None
        observation, *_, info = env.last()
        facts = info | (observation if isinstance(observation, dict) else {"observation": observation})
        space = env.action_space(env.agent_selection)
        actions = [int(space.start) + n for n, legal in enumerate(facts.get("action_mask", [1] * space.n)) if legal]
        view = self.wording.view(env.unwrapped, facts.get("observation", observation))
        moves = {action: self.wording.names(env.unwrapped, action) for action in actions}
        return Position(env.possible_agents.index(env.agent_selection), view, moves)


def _numbers(env: Any, observation: Any) -> str:
    return f"You observe: {observation.tolist() if hasattr(observation, 'tolist') else observation}"


@functools.cache
def pettingzoo_game(name: str) -> type[PettingZooGame]:
    """Make a game class from the PettingZoo environment of this name."""
    pettingzoo, name = require("pettingzoo", "pettingzoo"), name.casefold()
    known = {spec.name: spec.id for spec in pettingzoo.aec_registry.values()}
    if name not in known:
        raise UserError(f"PettingZoo has no environment {name!r}. {suggest(name, known)}")
    try:
        env = pettingzoo.make("aec", known[name])
    except (ImportError, require("pettingzoo.env_registry.exceptions", "pettingzoo").FailedToImport) as error:
        raise UserError(str(error)) from error
    agents, discrete = env.possible_agents, require("gymnasium.spaces", "pettingzoo").Discrete
    if not all(isinstance(env.action_space(agent), discrete) for agent in agents):
        raise UserError(f"pettingzoo:{name} has actions that are not discrete, so they cannot be listed.")
    plain = Wording(f"This is the game {name}.", agents, _numbers, lambda _, action: [str(action)])
    facts = {"env_id": known[name], "wording": _WORDINGS.get(name, plain), "zero_sum": name in _WORDINGS}
    identity = {"__module__": __name__, "name": f"pettingzoo:{name}", "roles": tuple(map(str, agents))}
    return type(name, (PettingZooGame,), identity | facts)
