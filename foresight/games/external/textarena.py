"""TextArena's games, with TextArena's own observations, retries and rewards."""

import functools
import random
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

from foresight.config.settings import BoardSettings
from foresight.errors import UserError, suggest
from foresight.games.base import FORFEIT, Game, Script, UnusableReply
from foresight.games.listed import random_legal
from foresight.io import Record
from foresight.runtime import notice_once, require

_ONE_AT_A_TIME = threading.RLock()
_MOST_PLAYERS = 15
# TextArena has no call for legal moves. These games show all of theirs, in brackets, on a line that begins so.
_LISTING = re.compile(r"(?:available (?:moves|actions are)|valid moves): *(.*)", re.IGNORECASE)
_LISTS_MOVES = {"KuhnPoker", "TicTacToe", "WildTicTacToe", "SimpleTak", "Othello", "Crusade"}


class OwnRandomness:
    """Within a `with` block, `random` and NumPy go on from where this object's last block left them."""

    def __init__(self, seed: int) -> None:
        import numpy  # slow to import

        self._numpy = numpy.random
        self._idle: tuple[Any, Any] = random.Random(seed).getstate(), numpy.random.RandomState(seed % 2**32).get_state()

    def __enter__(self) -> None:
        _ONE_AT_A_TIME.acquire()
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        _ONE_AT_A_TIME.release()

    def _swap(self) -> None:
        active = random.getstate(), self._numpy.get_state()
        random.setstate(self._idle[0])
        self._numpy.set_state(self._idle[1])
        self._idle = active


class TextArenaGame(Game[BoardSettings]):
    """A seat is shown what TextArena's view has gained since it last looked, or all of it if the view was redrawn."""

    section = "board"
    Settings = BoardSettings
    reward_range = (-1.0, 1.0)
    decay = 1.0
    key: ClassVar[str]

    def __init__(self, data: Record, settings: BoardSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self._randomness, self._views, self._refused = OwnRandomness(seed), dict[int, str](), False
        self._refusals: dict[str, int] = {}  # in a row
        with self._randomness, _prints_aside():
            self.env = _start(self.key, len(self.roles), seed)
            self._watch_for_invalid_moves(self.env.state)
            self._look()

    def _watch_for_invalid_moves(self, state: Any) -> None:
        """TextArena tells only the seat that its move was invalid, and by default lets it try once more."""
        refuse = state.set_invalid_move

        def noted(*arguments: Any, **options: Any) -> Any:
            self._refused = True
            return refuse(*arguments, **options)

        state.set_invalid_move = noted

    def _look(self) -> None:
        self._seat, view = self.env.get_observation()
        self._news = view.removeprefix(self._views.get(self._seat, "")).strip() or view.strip()
        self._views[self._seat] = view
        self.show(self.roles[self._seat], self._news)

    def to_move(self) -> tuple[str, ...]:
        return () if self.outcome else (self.roles[self._seat],)

    def coming_round(self) -> int:
        """A seat's nth move is in round n, unless the game is further on already."""
        return max(self.round, 1 + sum(speaker == self.roles[self._seat] for speaker, _ in self.history))

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        lists = _LISTING.findall(self._own_lines()) if self.scripts and not pieces and not self.outcome else []
        return list(dict.fromkeys(re.findall(r"\[[^\[\]]+\]", lists[-1]))) if lists else ()

    def _own_lines(self) -> str:
        """Only what the game itself has said counts, since a player can write anything."""
        return "\n".join(text for sender, text, _ in self.env.full_observations[self._seat] if sender < 0)

    @property
    def reply_tokens(self) -> int:
        return 128

    def resolve(self, role: str, text: str) -> None:
        self._refused = False
        with self._randomness, _prints_aside():
            try:
                done, _ = self.env.step(action=text)
            except ValueError as error:
                # Its parsers fail on some replies, such as a number of 5,000 digits. The game cannot go on from there.
                notice_once(f"{self.name} failed on a reply ({str(error)[:60]}). Such a reply forfeits.")
                super().forfeit(role)
                raise UnusableReply from error
            self._refusals[role] = self._refusals.get(role, 0) + 1 if self._refused else 0
            rewards = (self.env.close()[0] or {}) if done else {}
            if self._refused and (done or self._refusals[role] > getattr(self.env.state, "error_allowance", 1)):
                # Some games would ask forever, or pay for it, or give a text in place of a reward.
                paid = {r: rewards.get(n, "") for n, r in enumerate(self.roles)} | {role: -1.0}
                self.finish(FORFEIT, {r: float(self.zero_sum if isinstance(v, str) else v) for r, v in paid.items()})
            elif done:
                self.finish("finished", {seat: float(rewards[n]) for n, seat in enumerate(self.roles)})
            elif len(self.history) >= self.settings.max_moves:
                self.finish("limit", dict.fromkeys(self.roles, 0.0))
            else:
                self._look()
        if self._refused:
            raise UnusableReply

    def forfeit(self, role: str) -> None:
        """Does nothing, since TextArena has asked the seat again or given the penalty."""


def _start(key: str, players: int, seed: int) -> Any:
    with _no_downloads():
        env = require("textarena", "textarena").make(key)
        env.reset(num_players=players, seed=seed)
    return env


def _prints_aside() -> AbstractContextManager[Any]:
    """Some games print as they go, and standard output is for results."""
    return redirect_stdout(sys.stderr)


def _no_downloads() -> AbstractContextManager[Any]:
    """Several games fetch NLTK's word lists as they are imported, even if those are there already."""
    from unittest import mock  # slow to import

    return mock.patch("nltk.download")


@functools.cache
def textarena_game(spec: str) -> type[TextArenaGame]:
    """Makes a game class from `ID`, for as few players as it takes, or from `ID(players=N)`."""
    registry = require("textarena.envs.registration", "textarena").ENV_REGISTRY
    written = re.fullmatch(r"(.*?)(?:\(players=(\d+)\))?", spec.strip(), re.DOTALL)
    assert written is not None
    key = {name.casefold(): name for name in registry}.get(written[1].casefold(), "")
    if not key:
        usual = [name for name in registry if name.endswith("-v0")]
        raise UserError(f"TextArena has no game {written[1]!r}. {suggest(written[1], usual)}")
    if not registry[key].default_wrappers:
        raise UserError(f"textarena:{key} has no wrapper that turns its view into text, as no `-raw` game has.")
    _check_offline(key, registry[key].entry_point)
    players, state = _first_table(key, [int(written[2])] if written[2] else [*range(2, _MOST_PLAYERS + 1), 1])
    scripts: Mapping[str, Script] = {"random": random_legal} if key.partition("-")[0] in _LISTS_MOVES else {}
    facts = {
        "name": f"textarena:{key}" + (f"(players={players})" if written[2] else ""),
        "key": key,
        "roles": tuple(f"player_{seat}" for seat in range(players)),
        "zero_sum": type(state).__name__ == "TwoPlayerState",
        "cooperative": players == 1,
        "scripts": scripts,
    }
    return type(key, (TextArenaGame,), facts | {"__module__": __name__})


def _check_offline(key: str, entry_point: Any) -> None:
    """The source is read and not run, so that nothing is called."""
    module = entry_point.partition(":")[0] if isinstance(entry_point, str) else entry_point.__module__
    package = Path(require("textarena", "textarena").__path__[0]).parent
    source = package.joinpath(*module.split(".")).with_suffix(".py")
    if source.is_file() and "OpenRouter" in source.read_text("utf-8"):
        raise UserError(f"textarena:{key} needs a network: a model on OpenRouter is its judge.")


def _first_table(key: str, counts: Sequence[int]) -> tuple[int, Any]:
    """TextArena does not say how many players a game takes, but refuses a wrong number."""
    refusals = []
    for players in counts:
        try:
            with OwnRandomness(0), _prints_aside():
                return players, _start(key, players, 0).state
        except (AssertionError, ValueError) as refusal:
            refusals.append(str(refusal))
        except SyntaxError as error:
            raise UserError(f"textarena:{key} is written for a newer Python than this one: {error}") from error
        except ImportError as error:
            raise UserError(f"textarena:{key} needs something that is not installed. {error}") from error
        except Exception as error:
            if type(error) is LookupError and "nltk" in str(error).casefold():
                command = "python -m nltk.downloader words averaged_perceptron_tagger_eng"
                raise UserError(f"textarena:{key} needs NLTK's word lists. Fetch them with: {command}") from error
            raise UserError(f"TextArena fails to start {key}: {type(error).__name__}: {error}") from error
    raise UserError(f"TextArena cannot start {key} with {counts[0]} players: {refusals[0]}")
