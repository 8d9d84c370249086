"""Plays a game with random, nonsense and scripted players, and names what is wrong with it.

The games go through the same steps as in training, but no model or endpoint is called: these players take every seat.
"""

import math
import re
import signal
import sys
import sysconfig
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from numbers import Real
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import Any, NoReturn

from pydantic import ValidationError

from foresight.episode import Episode, Instance, Payoff, Seat, Turn
from foresight.errors import UserError, describe
from foresight.games import Task
from foresight.games.base import FORFEIT, SPLITS, Game
from foresight.rollout.players.base import Reply
from foresight.rollout.replay import take_turn
from foresight.seeds import derive_seed

MOST_TURNS = 1000  # for each seat; no model's context holds a longer game
MOST_PIECES = 1000  # of one legal reply
MOST_SECONDS = 20.0  # of processor time, for one turn
_INSTANCES = 200  # of each split, so that an overlap shows
_USUAL_TURNS = 50  # a game that is longer is played fewer times
_TOLERANCE = 1e-6

ODD_TEXTS = (
    "", " ", "\n", "?!", "qwxz", "I am not sure.\nWhat are the rules?", "0", "-1", "1.5", "1 2", "1e999", "nan",
    "1000000", "9" * 5000, "²", "٣", "😀", "İß", "\0", "null", "{", "{}", "[]", '{"move": null}', "'\"", "\\", "(",
    ",", ":", "%s {0}",
)  # fmt: skip

FIXES = {
    "exception": "Mend that line. In `resolve`, raise UnusableReply for text that is no move, or read it with `pick`.",
    "hangs": "Give that loop an end, whatever the reply is.",
    "endless": "Call `self.finish` after a fixed number of rounds, whatever has been said.",
    "nobody_to_move": "Call `self.finish` when the game is over. Until then, `to_move` must give a tuple of roles.",
    "turn_lost": "Seats that move at once all reply. Keep each move, and each forfeit, until the last is in.",
    "empty_observation": "Before each of its turns, tell the seat something with `self.show` or `self.relay`.",
    "bad_legal": "`legal` must give strings, and nothing once the reply is whole: `return [] if pieces else moves`.",
    "legal_refused": "Make `legal` and `resolve` agree, best by reading both from one list of moves.",
    "script_forfeits": "A script must return text that `resolve` accepts, whatever the other seats have said.",
    "bad_reward": "Pay finite numbers, to the names in `self.players`.",
    "never_paid": "Name every seat in `self.finish` or `self.pay`, even if it gets 0.",
    "reward_range": "Set `reward_range` to the least and the most that a seat can get in a whole game.",
    "zero_sum": "Pay one side what the other loses, or set `zero_sum = False`.",
    "cooperative": "Pay every seat the same, or set `cooperative = False`.",
    "forfeit_pays": "Training would learn to write nonsense. Lower the first number of `reward_range` to the worst "
    "total, or override `forfeit` to charge for the rounds that are left.",
    "replay_differs": "Take all chance from `self.rng` (in a script, from its `rng`). Make lists and dicts in "
    "`__init__`, not on the class, and change neither `data` nor anything else that games share.",
    "bad_instances": "Return at least one `Instance(game=cls.name, ...)` for each split, drawn with the given `rng`.",
    "not_json": "Keep `data` to strings, finite numbers, lists, and dicts with string keys.",
    "splits_overlap": "Choose each problem's split from the problem itself, as by a hash of its key, never by `rng`.",
    "bad_measure": "`score` must return a finite number, and `measures` a dict of them, after a forfeit too.",
    "bad_panel": "`panel` must give names from `scripts`.",
    "official_unseated": 'Give each official a player in `fixed_players_for`, as in FixedPlayer("base").',
}
"""This says what to do about each kind of fault."""


@dataclass(frozen=True)
class Fault:
    """A fault is one thing that is wrong with a game. Its `kind` is a key of `FIXES`."""

    kind: str
    cause: str
    example: str
    fix: str


@dataclass(frozen=True)
class Report:
    """A report says how a game's trial plays ended, what is wrong with it, and what could not be checked."""

    game: str
    outcomes: dict[str, int]
    faults: list[Fault]
    notes: list[str]


def check_task(task: Task, games: int = 50, seed: int = 0) -> list[Report]:
    """Check each game of the task, with `games` plays for each kind of player: random, nonsense and scripted.

    A game of more than 50 turns gets fewer plays in proportion, but at least 10.
    """
    if games < 1:
        raise UserError(f"--games must be at least 1; got {games}.")
    return [_Checker(task, game, seed).run(games) for game in task.games]


class _Broken(Exception):
    """A play cannot go on. The arguments are the kind of fault and its cause."""


class _Hung(BaseException):
    """It is no Exception, so that a game's own `except Exception` does not catch it."""


# ---- Playing ----

_RANDOM, _NONSENSE, _MIXED = "random", "nonsense", "mixed"  # a mixed player is random, with nonsense now and then
_SCRIPT = "script "  # then its name


@dataclass(frozen=True)
class _Plan:
    instance: Instance
    seed: int
    players: Mapping[str, str]  # by role
    opening: Sequence[str] = ()  # the first replies, whoever is to move
    branches: bool = False  # if so, the last of them is nonsense


@dataclass
class _Play:
    plan: _Plan
    game: Game[Any]
    turns: list[Turn] = field(default_factory=list)
    pending: tuple[str, str] | None = None  # the role and the reply that the game is judging
    strayed: set[str] = field(default_factory=set)  # seats whose nonsense was a move. No script expects such a past

    def example(self) -> str:
        said = [(turn.role, turn.text) for turn in self.turns] + ([self.pending] if self.pending else [])
        lines = ["..."] * (len(said) > 4) + [f"{role}: {_short(text)}" for role, text in said[-4:]]
        return f"Instance {self.plan.instance.key}, seed {self.plan.seed}; {', '.join(lines) or 'before any reply'}."

    def episode(self) -> Episode:
        game, plan = self.game, self.plan
        return Episode(
            id="check",
            instance=plan.instance,
            seed=plan.seed,
            seats=[Seat(role=role, player=plan.players[role], learner=True) for role in game.players],
            turns=self.turns,
            payoffs=game.payoffs,
            outcome=game.outcome,  # type: ignore[arg-type]  # the game is over
            table_score=game.table_score,
        )

    def reward(self, role: str) -> float:
        return sum(payoff.reward for payoff in self.game.payoffs if payoff.role == role)

    @property
    def has_forfeit(self) -> bool:
        return self.game.outcome == FORFEIT or any(turn.invalid for turn in self.turns)


def _movers(play: _Play) -> list[str]:
    game = play.game
    if len(play.turns) >= MOST_TURNS * len(game.roles):
        raise _Broken("endless", f"The game has not ended after {MOST_TURNS} turns for each seat.")
    movers = game.to_move()
    if not movers or not set(movers) <= set(game.roles):
        raise _Broken("nobody_to_move", f"The game has no outcome, and `to_move` gives {_short(movers)}.")
    return list(movers)


def _legal_reply(game: Game[Any], role: str, rng: Random) -> str | None:
    """Returns None if the reply is free text."""
    pieces: tuple[str, ...] = ()
    while options := game.legal(role, pieces):
        pieces += (rng.choice(list(options)),)
        if not isinstance(pieces[-1], str):
            raise _Broken("bad_legal", f"`legal` lists {_short(pieces[-1])}, which is no string.")
        if len(pieces) > MOST_PIECES:
            raise _Broken("bad_legal", "`legal` offers more after every piece, so that no reply is ever whole.")
    return "".join(pieces) if pieces else None


def _garbled(text: str, rng: Random) -> str:
    """Half of the time a part of the move stays, which gets past a parser's first test."""
    start, odd = rng.randint(0, len(text)), rng.choice(ODD_TEXTS)
    return odd if rng.random() < 0.5 else text[:start] + odd + text[start + rng.choice([0, 1, len(text)]) :]


@contextmanager
def _time_limit() -> Iterator[None]:
    """Only the main thread gets signals, so elsewhere there is no limit."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "setitimer"):
        yield
        return

    def interrupt(*_: object) -> NoReturn:
        raise _Hung

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


# ---- Checking ----


class _Checker:
    """Plays one game in every way, and keeps the first example of each fault."""

    def __init__(self, task: Task, kind: type[Game[Any]], seed: int) -> None:
        self.task, self.kind, self.seed = task, kind, seed
        self.settings = task.settings[kind.name]
        self.faults: dict[tuple[str, str], Fault] = {}
        self.notes: list[str] = []
        self.finished: list[_Play] = []
        self.accepted: dict[str, list[str]] = defaultdict(list)  # by role, the guesses at free text that were moves

    def run(self, games: int) -> Report:
        with self.guard("While the seats and the instances were listed."):
            roles = self.check_seats()
            instances = self.check_instances()
            games = self.affordable(games, instances, roles)
            plays = [play for plan in self.plans(instances, roles, games) if (play := self.play(plan))]
            self.check_odd_texts(plays[:games])
            if self.check_replays(plays):  # or else two plays cannot be compared
                self.check_forfeits([play for play in plays if not play.has_forfeit and not play.strayed], games)
            self.check_rewards()
            self.check_measures()
        outcomes = Counter(str(play.game.outcome) for play in self.finished)
        return Report(self.kind.name, dict(outcomes.most_common()), list(self.faults.values()), self.notes)

    def add(self, kind: str, cause: str, example: str, place: str = "") -> None:
        self.faults.setdefault((kind, place), Fault(kind, cause, example, FIXES[kind]))

    @contextmanager
    def guard(self, context: _Play | str, kind: str = "exception") -> Iterator[None]:
        """Turns whatever the game's code raises into a fault, and leaves the block."""

        def example() -> str:
            return context if isinstance(context, str) else context.example()

        try:
            yield
        except _Broken as broken:
            self.add(broken.args[0], broken.args[1], example())
        except _Hung as error:
            cause = f"A turn is still running after {MOST_SECONDS:g} seconds, at {_place(error, self.kind)}."
            self.add("hangs", cause, example())
        except Exception as error:
            if isinstance(error, UserError) and not _users_frames(error, self.kind):
                raise  # a bad setting or a lost server, which is no fault of the game
            place, what = _place(error, self.kind), str(error)[:200]
            if isinstance(error, ValidationError):
                what, kind = describe(error), "bad_reward" if error.title == Payoff.__name__ else kind
            self.add(kind, f"{type(error).__name__} at {place}: {what}", example(), place)

    def check_seats(self) -> tuple[str, ...]:
        kind = self.kind
        if unseated := set(kind.officials) - set(kind.fixed_players_for(self.settings)):
            self.add("official_unseated", "Nobody plays an official.", f"The role {min(unseated)!r}.")
        if unknown := set(kind.panel()) - set(kind.scripts):
            self.add("bad_panel", "Evaluation would meet a script that does not exist.", f"{min(unknown)!r}.")
        return kind.roles_for(self.settings)

    def check_instances(self) -> list[Instance]:
        """Returns the instances as stages get them, read back from JSON."""
        stored: list[Instance] = []
        homes: dict[str, str] = {}  # the split of each key, and of each problem
        for split in SPLITS:
            with self.guard(f"The {split} split.", "bad_instances"):
                found = self.instances(split)
                if not found or any(not isinstance(one, Instance) or one.game != self.kind.name for one in found):
                    raise _Broken("bad_instances", f"`instances` gives {_short(found)}.")
                copies = [_through_json(instance) for instance in found]
                if copies != [_through_json(instance) for instance in self.instances(split)]:
                    self.add("bad_instances", "`instances` gives others for the same seed.", f"The {split} split.")
                for instance in copies:
                    for mark in _marks(instance, split):
                        if homes.setdefault(mark, split) != split:
                            example = f"{mark[:120]} is in {homes[mark]} and in {split}."
                            self.add("splits_overlap", "Held-out instances are not held out.", example)
                stored += copies
        return stored

    def instances(self, split: str) -> list[Instance]:
        rng = Random(derive_seed(self.seed, "instances", self.kind.name, split))
        return list(self.kind.instances(self.settings, split, _INSTANCES, rng))

    def affordable(self, games: int, instances: Sequence[Instance], roles: Sequence[str]) -> int:
        """One game, which is not counted, shows how long they are."""
        pilot = self.play(_Plan(instances[0], self.seed, dict.fromkeys(roles, _RANDOM))) if instances else None
        self.finished.clear()
        return min(games, max(10, games * _USUAL_TURNS // len(pilot.turns))) if pilot and pilot.turns else games

    def plans(self, instances: Sequence[Instance], roles: Sequence[str], games: int) -> Iterator[_Plan]:
        rng, scripts = Random(derive_seed(self.seed, "check")), [_SCRIPT + name for name in self.kind.scripts]
        seatings = [dict.fromkeys(roles, _RANDOM)] * games
        seatings += [dict.fromkeys(roles, _MIXED if n % 5 else _NONSENSE) for n in range(games)]
        for n in range(max(games, 2 * len(scripts)) if scripts else 0):
            # A script plays itself to teach, and then meets a model that may say anything.
            script = scripts[n // 2 % len(scripts)]
            seatings.append(dict.fromkeys(roles, _MIXED if n % 2 else script) | {rng.choice(roles): script})
        for players in seatings if instances else ():
            yield _Plan(rng.choice(instances), rng.randrange(2**31), players)

    def start(self, plan: _Plan) -> _Play | None:
        with self.guard(f"Instance {plan.instance.key}, seed {plan.seed}; as the game starts."), _time_limit():
            return _Play(plan, self.task.start(plan.instance, plan.seed))
        return None

    def play(self, plan: _Plan, stop: float = math.inf) -> _Play | None:
        """Returns None if a fault, or the limit of `stop` turns, kept the game from its end."""
        if self.faults.keys() & {("hangs", ""), ("endless", ""), ("bad_legal", "")}:
            return None  # each further play could take as long as that one
        if (play := self.start(plan)) is None:
            return None
        with self.guard(play):
            while not play.game.outcome:
                if len(play.turns) >= stop:
                    return None
                self.step(play)
            self.finished.append(play)
            return play
        return None

    def step(self, play: _Play) -> None:
        """As in a rollout, all the seats that are to move look, and choose, before any of them is judged."""
        game = play.game
        with _time_limit():
            seen = {role: game.observe(role) for role in _movers(play)}
            if blind := [role for role in seen if not seen[role].strip()]:
                self.add("empty_observation", f"{blind[0]} must speak, and is shown nothing new.", play.example())
            replies = [self.speak(play, role, seen[role], len(play.turns) + n) for n, role in enumerate(seen)]
            for role, (source, text) in zip(seen, replies, strict=True):
                if role not in game.to_move():
                    cause = f"{role} was asked together with another seat, whose reply then took its turn away."
                    raise _Broken("turn_lost", cause)
                play.pending = role, text
                play.turns.append(take_turn(game, role, seen[role], Reply(text)))
                play.pending = None
                self.note_verdict(play, source)

    def speak(self, play: _Play, role: str, observation: str, number: int) -> tuple[str, str]:
        """Returns where the reply comes from, and the reply."""
        if number < len(play.plan.opening):
            is_new = play.plan.branches and number == len(play.plan.opening) - 1
            return _NONSENSE if is_new else "opening", play.plan.opening[number]
        player, rng = play.plan.players[role], Random(derive_seed(play.plan.seed, number))
        if player.startswith(_SCRIPT) and play.game.scriptable:
            return self.run_script(play.game, role, player.removeprefix(_SCRIPT), rng)
        source, text = self.random_reply(play, role, observation, rng)
        if player == _NONSENSE or (player == _MIXED and rng.random() < 0.25):
            return _NONSENSE, _garbled(text, rng)
        return source, text

    def random_reply(self, play: _Play, role: str, observation: str, rng: Random) -> tuple[str, str]:
        game = play.game
        if (text := _legal_reply(game, role, rng)) is not None:
            return "legal", text
        if game.scripts and game.scriptable and role not in play.strayed:
            names = list(game.scripts)  # a seat keeps one for the whole game
            return self.run_script(game, role, names[derive_seed(play.plan.seed, role) % len(names)], rng)
        # With nothing to go by, repeat what has been a move, or try a number or a word of the prompt.
        if self.accepted[role] and rng.random() < 0.8:
            return "repeat", rng.choice(self.accepted[role])
        prompt = " ".join([*(turn.observation for turn in play.turns[: len(game.roles)]), observation])
        return "guess", rng.choice([*re.findall(r"\w+", prompt), *"0123456789"])

    def run_script(self, game: Game[Any], role: str, name: str, rng: Random) -> tuple[str, str]:
        text = game.scripts[name](game, role, rng)
        if not isinstance(text, str):
            raise _Broken("script_forfeits", f"The script {name!r} returns {_short(text)}, which is no string.")
        return _SCRIPT + name, text

    def note_verdict(self, play: _Play, source: str) -> None:
        turn = play.turns[-1]
        if turn.invalid and source == "legal":
            self.add("legal_refused", f"`legal` lists {_short(turn.text)}, and `resolve` refuses it.", play.example())
        elif turn.invalid and source.startswith(_SCRIPT):
            self.add(
                "script_forfeits", f"The script {source.removeprefix(_SCRIPT)!r} forfeits.", play.example(), source
            )
        elif not turn.invalid and source == _NONSENSE:
            play.strayed.add(turn.role)
        elif not turn.invalid and source == "guess" and turn.text not in self.accepted[turn.role]:
            self.accepted[turn.role].append(turn.text)

    def branch(self, play: _Play, number: int, text: str, stop: float = math.inf) -> _Play | None:
        """Plays the same game up to a turn, in which the seat says `text`. Then the same players go on."""
        opening = [*(turn.text for turn in play.turns[:number]), text]
        return self.play(replace(play.plan, opening=opening, branches=True), stop)

    def check_odd_texts(self, plays: Sequence[_Play]) -> None:
        """Every odd text is tried on the first two turns and the last, since each may have a parser of its own."""
        longest = max(plays, key=lambda play: len(play.turns), default=None)
        if longest and longest.turns:
            last = len(longest.turns) - 1
            for number in sorted({0, min(1, last), last}):
                for text in ODD_TEXTS:
                    self.branch(longest, number, text, stop=number + _USUAL_TURNS)

    def check_replays(self, plays: Sequence[_Play]) -> bool:
        """The replays take their turns side by side, as games do in training, which shows up state that they share."""
        plans = [replace(play.plan, opening=[turn.text for turn in play.turns]) for play in plays]
        live = [(play, again) for play, plan in zip(plays, plans, strict=True) if (again := self.start(plan))]
        while live:
            play, again = live.pop(0)
            with self.guard(again):
                start = len(again.turns)
                if not again.game.outcome:
                    self.step(again)
                if difference := _difference(play, again, start):
                    cause = "The same seed and replies give another game, so it cannot be resumed or branched."
                    self.add("replay_differs", cause, f"{again.example()} {difference}")
                    return False
                live += [] if again.game.outcome else [(play, again)]
        return True

    def check_forfeits(self, plays: Sequence[_Play], games: int) -> None:
        """Compares what a seat gets by playing on with what it gets, in the same game, by forfeiting a turn."""
        rng, gains = Random(derive_seed(self.seed, "forfeits")), defaultdict(list)
        chances = [(play, n) for play in plays for n, turn in enumerate(play.turns) if turn.role in play.game.players]
        for play, number in rng.sample(chances, min(games, len(chances))):
            branches = (self.branch(play, number, text) for text in ("", "qwxz"))
            quits = next((b for b in branches if b and number < len(b.turns) and b.turns[number].invalid), None)
            if quits is None:
                continue
            role = play.turns[number].role
            gain = quits.reward(role) - play.reward(role)
            example = (
                f"Instance {play.plan.instance.key}, seed {play.plan.seed}; {role} gets {quits.reward(role):g} by "
                f"forfeiting turn {number + 1}, and {play.reward(role):g} by playing on."
            )
            gains[role].append((gain, example))
            if gain > _TOLERANCE and (quits.game.outcome == FORFEIT or len(quits.turns) == number + 1):
                self.add("forfeit_pays", "A forfeit pays a seat better than playing on.", example)
        # Where the game goes on after a forfeit, one lucky ending proves nothing.
        of_all_seats = [one for of_seat in gains.values() for one in of_seat]
        for found in [*gains.values(), of_all_seats]:
            if _surely_positive([gain for gain, _ in found]):
                self.add("forfeit_pays", "On average, a forfeit pays a seat better than playing on.", max(found)[1])
        if plays and not gains:
            self.notes.append("No forfeit was compared with playing on: empty and nonsense replies were not refused.")

    def check_rewards(self) -> None:
        for play in self.finished:
            if strangers := {payoff.role for payoff in play.game.payoffs} - set(play.game.roles):
                self.add("bad_reward", f"{min(strangers)!r} is paid, and has no seat.", play.example())
        # A forfeit is paid on top of the rounds so far, and several seats may forfeit at once.
        played_out = [play for play in self.finished if not play.has_forfeit]
        for play in played_out:
            for kind, cause in _broken_promises(self.kind, {role: play.reward(role) for role in play.game.players}):
                self.add(kind, cause, play.example())
        if played_out and self.kind.reward_range:
            paid = {payoff.role for play in played_out for payoff in play.game.payoffs}
            if unpaid := [role for role in played_out[0].game.players if role not in paid]:
                self.add("never_paid", f"No game that is played out pays {', '.join(unpaid)}.", played_out[0].example())
        if self.finished and not played_out:
            self.notes.append("Every game had a forfeit, so rewards are unchecked. Add `legal` or a script.")

    def check_measures(self) -> None:
        for play in self.finished:
            with self.guard(play):
                episode = play.episode()
                self.kind.is_sound(episode.outcome)
                for role in play.game.players:
                    with self.guard(play, "bad_measure"):
                        self.check_number("`score`", self.kind.score(episode, role), play)
                    with self.guard(play, "bad_measure"):
                        measures = self.kind.measures(episode, role)
                        if not isinstance(measures, Mapping):
                            raise _Broken("bad_measure", f"`measures` gives {_short(measures)}.")
                        for name, value in measures.items():
                            self.check_number(f"The measure {name!r}", value, play)

    def check_number(self, what: str, value: Any, play: _Play) -> None:
        is_number = isinstance(value, Real) or hasattr(value, "__float__")  # NumPy's booleans are not Real
        if not (is_number and math.isfinite(value)):
            self.add("bad_measure", f"{what} is {_short(value)}.", play.example(), what)


def _broken_promises(kind: type[Game[Any]], rewards: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yields a fault's kind and cause wherever these totals contradict what the class says of its rewards."""
    low, high = min(rewards.values()), max(rewards.values())
    worst, best = kind.reward_range or (0.0, 0.0)
    totals = f"the totals are {', '.join(f'{role} {reward:g}' for role, reward in rewards.items())}."
    # The range says what the default forfeit pays, so a game with a forfeit of its own need not give one.
    has_range = kind.reward_range is not Game.reward_range or kind.forfeit is Game.forfeit
    if has_range and (low < worst - _TOLERANCE or high > best + _TOLERANCE):
        yield "reward_range", f"`reward_range` is {kind.reward_range}, but {totals}"
    shared_penalty = low == high < 0  # as for a tie
    if kind.zero_sum and abs(sum(rewards.values())) > _TOLERANCE and not shared_penalty:
        yield "zero_sum", f"The game is `zero_sum`, but {totals}"
    if kind.cooperative and high - low > _TOLERANCE:
        yield "cooperative", f"The game is `cooperative`, but {totals}"


def _surely_positive(gains: Sequence[float]) -> bool:
    """Whether the mean is four standard errors above 0, so that a sound game hardly ever fails by chance."""
    return len(gains) >= 10 and fmean(gains) > _TOLERANCE + 4 * stdev(gains) / math.sqrt(len(gains))


def _difference(play: _Play, again: _Play, start: int) -> str | None:
    """Says how a replay departs from its original, from the turn `start` on, if it does."""
    for first, second in zip(play.turns[start:], again.turns[start:], strict=False):
        for name, value in first:
            if value != (other := getattr(second, name)):
                if name == "observation":  # the rules, which come first, are usually the same
                    value, other = _where_they_part(value, other)
                return f"The turn's `{name}` was {_short(value)}, and then {_short(other)}."
    if again.game.outcome or len(again.turns) >= len(play.turns):
        ends = [(len(p.turns), p.game.outcome, p.game.payoffs) for p in (play, again)]
        if ends[0] != ends[1]:
            told = [f"{p.game.outcome!r} with {[p.reward(role) for role in p.game.players]}" for p in (play, again)]
            return f"The outcome was {told[0]}, and then {told[1]}."
    return None


def _where_they_part(first: str, second: str) -> tuple[str, str]:
    same = next(n for n, (a, b) in enumerate(zip_longest(first, second)) if a != b)
    start = max(0, same - 20)
    return first[start:], second[start:]


# ---- Instances ----


def _through_json(instance: Instance) -> Instance:
    try:
        copy = Instance.model_validate_json(instance.model_dump_json())
    except ValueError as error:
        raise _Broken("not_json", f"Instance {instance.key} cannot be stored as JSON: {error}") from error
    for name, value in instance.data.items():
        if copy.data.get(name) != _with_lists(value):
            change = f"from {_short(value)} to {_short(copy.data.get(name))}"
            raise _Broken("not_json", f"JSON turns {name!r} of instance {instance.key} {change}.")
    return copy


def _with_lists(value: Any) -> Any:
    """A tuple that comes back as a list does no harm."""
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _marks(instance: Instance, split: str) -> list[str]:
    """No other split may have the same key, nor the same data unless it is the default, which only counts plays."""
    counts_plays = instance.data.keys() == {"number"} and instance.key == f"{split}-{instance.data['number']}"
    has_problem = bool(instance.data) and not counts_plays
    return [f"The key {instance.key!r}", *[f"The data {dict(sorted(instance.data.items()))}"] * has_problem]


# ---- Wording ----

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [_PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]


def _users_frames(error: BaseException, kind: type[Game[Any]]) -> list[traceback.FrameSummary]:
    """A game that is installed lies among the libraries, so the files of its classes count wherever they are."""
    modules = [sys.modules.get(base.__module__) for base in kind.__mro__ if issubclass(base, Game)]
    files = {getattr(module, "__file__", None) for module in modules}

    def is_users(path: Path) -> bool:
        if str(path) in files:
            return not path.is_relative_to(_PACKAGE)
        return path.is_file() and not any(path.is_relative_to(library) for library in _LIBRARIES)

    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(Path(frame.filename))]


def _place(error: BaseException, kind: type[Game[Any]]) -> str:
    """Names the last line of the user's own code that the error passed through, or else where it was raised."""
    frame = (_users_frames(error, kind) or traceback.extract_tb(error.__traceback__))[-1]
    return f"{frame.filename}:{frame.lineno}, in {frame.name}"


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
