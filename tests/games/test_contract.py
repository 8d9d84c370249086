"""A game class that Foresight could not call is refused when it is loaded."""

import functools

import pytest

from foresight.errors import UserError
from foresight.games import BUILT_IN
from foresight.games.base import Game
from foresight.games.chameleon import Chameleon
from foresight.games.finder import check_game
from foresight.io import Section
from tests.games.tables import task_of


class Sized(Section):
    size: int = 3


class WithoutDefault(Section):
    size: int


def game_with(**changes):
    return type(
        "Mine", (Game,), {"name": "Mine", "roles": ("a", "b"), "resolve": lambda self, role, text: None} | changes
    )


def with_extra_argument(function):
    @functools.wraps(function)
    def wrapper(self, role, text):
        return function(self, role, text, "extra")

    return wrapper


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"measures": lambda self, episode, role: {}}, "`@classmethod def measures(cls, episode, role)`"),
        ({"measures": classmethod(lambda cls, episode: {})}, "`@classmethod def measures(cls, episode, role)`"),
        ({"score": 0}, "`score` is called on the class"),
        ({"legal": lambda self, role: []}, "`def legal(self, role, pieces)`"),
        ({"resolve": lambda self, role, text, *, strict: None}, "`def resolve(self, role, text)`"),
        ({"to_move": property(lambda self: ())}, "`def to_move(self)`"),
        ({"__init__": lambda self, seed: None}, "`def __init__(self, data, settings, seed)`"),
        ({"reply_tokens": lambda self: 8}, "`@property`"),
        ({"scripts": {"lazy": lambda game, role: ""}}, "'lazy' must be a function of (game, role, rng)"),
        ({"scripts": {"lazy": "pass"}}, "'lazy' must be a function"),
        ({"scripts": [print]}, "`scripts` must map"),
        ({"Settings": dict}, "subclass of foresight.api.Section"),
        ({"Settings": Sized}, "needs a `section`"),
        ({"Settings": WithoutDefault, "section": "mine"}, "default (size: Field required)"),
        ({"roles": "solo"}, "`roles` must be"),
        ({"roles": ("a", "a")}, "`roles` must be"),
        ({"roles": ()}, "`roles` must be"),
        ({"name": None}, "`name` must be"),
        ({"reward_range": (1, -1)}, "`reward_range` must be"),
        ({"reward_range": 1}, "`reward_range` must be"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(changes, message):
    with pytest.raises(UserError, match=r"^mine\.py:Mine: ") as refusal:
        check_game(game_with(**changes), "mine.py:Mine")
    assert message in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "changes",
    [
        {"resolve": lambda game, seat, reply, strict=False: None},
        {"resolve": lambda *arguments: None},
        {"resolve": with_extra_argument(lambda self, role, text, extra: None)},
        {"resolve": functools.partialmethod(lambda self, mode, role, text: None, "strict")},
        {"legal": staticmethod(lambda role, pieces: [])},
        {"measures": staticmethod(lambda episode, role: {})},
        {"measures": lambda episode, role: {}},
        {"reply_tokens": 8},
        {"reply_tokens": functools.cached_property(lambda self: 8)},
        {"scripts": {"fixed": functools.partial(lambda move, game, role, rng: move, "1")}},
        {"Settings": Sized, "section": "mine"},
        {"roles": ["a", "b"], "reward_range": [0, 1]},
        {"roles": "XO", "reward_range": None},
    ],
)
def test_whatever_can_be_called_is_accepted(changes):
    game = game_with(**changes)
    assert check_game(game, "mine") is game


def test_the_shipped_games_and_their_subclasses_are_accepted():
    others = [task_of(spec).games[0] for spec in ("debate", "examples/nim.py:Nim", "openspiel:kuhn_poker")]
    for game in [*BUILT_IN, *others, type("Mine", (Chameleon,), {"name": "Mine"})]:
        assert check_game(game, game.name) is game


def test_what_is_no_game_or_lacks_a_part_is_refused():
    with pytest.raises(UserError, match=r"^x is not a subclass of foresight\.api\.Game\.$"):
        check_game(dict, "x")
    with pytest.raises(UserError, match=r"^x lacks resolve, name, roles\. See examples/nim\.py\.$"):
        check_game(type("Empty", (Game,), {}), "x")


def test_a_new_hook_is_checked_and_all_mistakes_come_at_once(monkeypatch):
    monkeypatch.setattr(Game, "hint", classmethod(lambda cls, role, *, short: ""), raising=False)
    with pytest.raises(UserError, match=r"(?s)`name` must.*def hint\(cls, role, \*, short\)"):
        check_game(game_with(name=3, hint=classmethod(lambda cls, role: "")), "x")
