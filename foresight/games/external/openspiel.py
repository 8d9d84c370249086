"""OpenSpiel's games, as text games."""

import functools
from typing import Any, ClassVar

from foresight.errors import UserError, suggest
from foresight.games.external.board import BoardGame, Position
from foresight.io import Record
from foresight.runtime import require


def _kuhn(state: Any, seat: int) -> str:
    known = state.information_state_string(seat)
    moves = ", ".join({"p": "Pass", "b": "Bet"}[letter] for letter in known[1:]) or "nothing"
    return f"Your card: {('jack', 'queen', 'king')[int(known[0])]}. So far: {moves}."


def _known_to(state: Any, seat: int) -> str:
    """Never `str(state)` unless nothing is hidden: it would show the others' cards."""
    kind = state.get_game().get_type()
    if kind.information == kind.Information.PERFECT_INFORMATION:
        return str(state).rstrip()
    see = state.information_state_string if kind.provides_information_state_string else state.observation_string
    return see(seat).rstrip()


_RULES = {
    "kuhn_poker": "Each antes 1 and gets a jack, queen or king. Bet adds 1, or calls. Pass checks, or folds.",
    "leduc_poker": "Each gets one of six cards, two of each rank. After a round of betting, one is shown. A pair wins.",
}


class OpenSpielGame(BoardGame):
    """An OpenSpiel game is played in text. An instance's `chance` fixes the first chance outcomes, such as a deal."""

    spiel: ClassVar[Any]
    key: ClassVar[str]

    def rules(self, seat: int) -> str:
        about = f" {_RULES[self.key]}" if self.key in _RULES else ""
        return f"This is {self.spiel.get_type().long_name}.{about} You are player {seat}."

    def begin(self, data: Record) -> Position | None:
        self.state = self.spiel.new_initial_state()
        self._chance, self._paid = iter(data.get("chance", ())), [0.0] * len(self.roles)
        return self._look()

    def step(self, action: int) -> Position | None:
        self.state.apply_action(action)
        return self._look()

    def _look(self) -> Position | None:
        state = self.state
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(next(self._chance, self.rng.choices(outcomes, chances)[0]))
        self.pay_seats([total - paid for total, paid in zip(state.returns(), self._paid, strict=True)])
        self._paid = state.returns()
        if state.is_terminal():
            return None
        seat, view = state.current_player(), _kuhn if self.key == "kuhn_poker" else _known_to
        names = {action: " ".join(state.action_to_string(seat, action).split()) for action in state.legal_actions()}
        if len(set(names.values())) < len(names):
            names = {action: f"{name} #{action}" for action, name in names.items()}
        synonyms = {"Pass": ["check", "fold"], "Bet": ["call"]} if self.key == "kuhn_poker" else {}
        return Position(seat, view(state, seat), {n: [name, *synonyms.get(name, ())] for n, name in names.items()})


@functools.cache
def openspiel_game(key: str) -> type[OpenSpielGame]:
    """Make a game class from OpenSpiel's game `key`, which may have parameters, as in `kuhn_poker(players=3)`."""
    pyspiel, (name, bracket, parameters) = require("pyspiel", "openspiel"), key.partition("(")
    key = name.casefold() + bracket + parameters
    if name.casefold() not in pyspiel.registered_names():
        raise UserError(f"OpenSpiel has no game {name!r}. {suggest(name, pyspiel.registered_names())}")
    try:
        spiel = pyspiel.load_game_as_turn_based(key)
    except pyspiel.SpielError as error:
        raise UserError(f"OpenSpiel cannot load {key}: {error}") from error
    kind = spiel.get_type()
    readable = kind.provides_information_state_string or kind.provides_observation_string
    if kind.dynamics != kind.Dynamics.SEQUENTIAL or not (readable or kind.information.name == "PERFECT_INFORMATION"):
        raise UserError(f"openspiel:{key} has no turns, or no text for what a seat knows.")
    if kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC:
        raise UserError(f"openspiel:{key} draws its own chance, so its games follow no seed and cannot be replayed.")
    facts = {
        "roles": tuple(f"player_{seat}" for seat in range(spiel.num_players())),
        "reward_range": (spiel.min_utility(), spiel.max_utility()),
        "zero_sum": kind.utility == kind.Utility.ZERO_SUM,
        "cooperative": kind.utility == kind.Utility.IDENTICAL or spiel.num_players() == 1,
    }
    identity = {"__module__": __name__, "name": f"openspiel:{key}", "spiel": spiel, "key": key}
    return type(name, (OpenSpielGame,), identity | {"decay": 1.0, **facts})
