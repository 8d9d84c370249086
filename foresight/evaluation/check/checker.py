"""Plays a game with random, nonsense and scripted players, and names what is wrong with it.

The games go through the same steps as in training, but no model or endpoint is called: these players take every seat.
"""

import inspect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from random import Random
from statistics import fmean, stdev
from typing import Any

from pydantic import ValidationError

from foresight.episode import Instance, Payoff
from foresight.errors import UserError, describe
from foresight.evaluation.check import plays as trial
from foresight.evaluation.check.faults import FIXES, Broken, Fault, Hung, Report, place_of, short, users_frames
from foresight.evaluation.check.plays import MIXED, NONSENSE, RANDOM, SCRIPT, Plan, Play
from foresight.evaluation.panel import held_out_games
from foresight.games import FORFEIT, SPLITS, Game, Task
from foresight.rollout.players.base import Reply
from foresight.rollout.replay import take_turn
from foresight.seeds import derive_seed

_INSTANCES = 200  # of each split, so that an overlap shows
_USUAL_TURNS = 50  # a game that is longer is played fewer times
_TOLERANCE = 1e-6
_FEWEST_TO_COMPARE = 20  # games of a split
_OPENING_TURNS = 12  # by which two games are told apart
_GENERATORS = {"Random", "RandomState", "default_rng", "manual_seed"}


def check_task(task: Task, games: int = 50, seed: int = 0) -> list[Report]:
    """Check each game of the task, with `games` plays for each kind of player: random, nonsense and scripted.

    A game of more than 50 turns gets fewer plays in proportion, but at least 10.
    """
    if games < 1:
        raise UserError(f"--games must be at least 1; got {games}.")
    return [_Checker(task, game, seed).run(games) for game in task.games]


class _Checker:
    """Plays one game in every way, and keeps the first example of each fault."""

    def __init__(self, task: Task, kind: type[Game[Any]], seed: int) -> None:
        self.task, self.kind, self.seed = task, kind, seed
        self.settings = task.settings[kind.name]
        self.faults: dict[tuple[str, str], Fault] = {}
        self.notes: list[str] = []
        self.finished: list[Play] = []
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
            if not self.faults:  # most of them would spoil the comparison
                self.check_variety(roles, max(games, _FEWEST_TO_COMPARE))
        outcomes = Counter(str(play.game.outcome) for play in self.finished)
        return Report(self.kind.name, dict(outcomes.most_common()), list(self.faults.values()), self.notes)

    def add(self, kind: str, cause: str, example: str, place: str = "") -> None:
        self.faults.setdefault((kind, place), Fault(kind, cause, example, FIXES[kind]))

    @contextmanager
    def guard(self, context: Play | str, kind: str = "exception") -> Iterator[None]:
        """Turns whatever the game's code raises into a fault, and leaves the block."""

        def example() -> str:
            return context if isinstance(context, str) else context.example()

        try:
            yield
        except Broken as broken:
            self.add(broken.args[0], broken.args[1], example())
        except Hung as error:
            cause = f"A turn is still running after {trial.MOST_SECONDS:g} seconds, at {place_of(error, self.kind)}."
            self.add("hangs", cause, example())
        except Exception as error:
            if isinstance(error, UserError) and not users_frames(error, self.kind):
                raise  # a bad setting or a lost server, which is no fault of the game
            place, what = place_of(error, self.kind), str(error)[:200]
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
                    raise Broken("bad_instances", f"`instances` gives {short(found)}.")
                copies = [trial.through_json(instance) for instance in found]
                if copies != [trial.through_json(instance) for instance in self.instances(split)]:
                    self.add("bad_instances", "`instances` gives others for the same seed.", f"The {split} split.")
                for instance in copies:
                    for mark in trial.marks_of(instance, split):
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
        pilot = self.play(Plan(instances[0], self.seed, dict.fromkeys(roles, RANDOM))) if instances else None
        self.finished.clear()
        return min(games, max(10, games * _USUAL_TURNS // len(pilot.turns))) if pilot and pilot.turns else games

    def plans(self, instances: Sequence[Instance], roles: Sequence[str], games: int) -> Iterator[Plan]:
        rng, scripts = Random(derive_seed(self.seed, "check")), [SCRIPT + name for name in self.kind.scripts]
        seatings = [dict.fromkeys(roles, RANDOM)] * games
        seatings += [dict.fromkeys(roles, MIXED if n % 5 else NONSENSE) for n in range(games)]
        for n in range(max(games, 2 * len(scripts)) if scripts else 0):
            # A script plays itself to teach, and then meets a model that may say anything.
            script = scripts[n // 2 % len(scripts)]
            seatings.append(dict.fromkeys(roles, MIXED if n % 2 else script) | {rng.choice(roles): script})
        for players in seatings if instances else ():
            yield Plan(rng.choice(instances), rng.randrange(2**31), players)

    def start(self, plan: Plan) -> Play | None:
        with self.guard(f"Instance {plan.instance.key}, seed {plan.seed}; as the game starts."), trial.time_limit():
            return Play(plan, self.task.start(plan.instance, plan.seed))
        return None

    def play(self, plan: Plan, stop: float = math.inf) -> Play | None:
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

    def step(self, play: Play) -> None:
        """As in a rollout, all the seats that are to move look, and choose, before any of them is judged."""
        game = play.game
        with trial.time_limit():
            seen = {role: game.observe(role) for role in trial.who_moves(play)}
            if blind := [role for role in seen if not seen[role].strip()]:
                self.add("empty_observation", f"{blind[0]} must speak, and is shown nothing new.", play.example())
            replies = [self.speak(play, role, seen[role], len(play.turns) + n) for n, role in enumerate(seen)]
            for role, (source, text) in zip(seen, replies, strict=True):
                if role not in game.to_move():
                    cause = f"{role} was asked together with another seat, whose reply then took its turn away."
                    raise Broken("turn_lost", cause)
                play.pending = role, text
                play.turns.append(take_turn(game, role, seen[role], Reply(text)))
                play.pending = None
                self.note_verdict(play, source)

    def speak(self, play: Play, role: str, observation: str, number: int) -> tuple[str, str]:
        """Returns where the reply comes from, and the reply."""
        if number < len(play.plan.opening):
            is_new = play.plan.branches and number == len(play.plan.opening) - 1
            return NONSENSE if is_new else "opening", play.plan.opening[number]
        player, rng = play.plan.players[role], Random(derive_seed(play.plan.seed, number))
        if player.startswith(SCRIPT) and play.game.scriptable:
            return self.run_script(play.game, role, player.removeprefix(SCRIPT), rng)
        source, text = self.random_reply(play, role, observation, rng)
        if player == NONSENSE or (player == MIXED and rng.random() < 0.25):
            return NONSENSE, trial.garbled(text, rng)
        return source, text

    def random_reply(self, play: Play, role: str, observation: str, rng: Random) -> tuple[str, str]:
        game = play.game
        if (text := trial.legal_reply(game, role, rng)) is not None:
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
            raise Broken("script_forfeits", f"The script {name!r} returns {short(text)}, which is no string.")
        return SCRIPT + name, text

    def note_verdict(self, play: Play, source: str) -> None:
        turn = play.turns[-1]
        if turn.invalid and source == "legal":
            self.add("legal_refused", f"`legal` lists {short(turn.text)}, and `resolve` refuses it.", play.example())
        elif turn.invalid and source.startswith(SCRIPT):
            self.add("script_forfeits", f"The script {source.removeprefix(SCRIPT)!r} forfeits.", play.example(), source)
        elif not turn.invalid and source == NONSENSE:
            play.strayed.add(turn.role)
        elif not turn.invalid and source == "guess" and turn.text not in self.accepted[turn.role]:
            self.accepted[turn.role].append(turn.text)

    def branch(self, play: Play, number: int, text: str, stop: float = math.inf) -> Play | None:
        """Plays the same game up to a turn, in which the seat says `text`. Then the same players go on."""
        opening = [*(turn.text for turn in play.turns[:number]), text]
        return self.play(replace(play.plan, opening=opening, branches=True), stop)

    def check_odd_texts(self, plays: Sequence[Play]) -> None:
        """Every odd text is tried on the first two turns and the last, since each may have a parser of its own."""
        longest = max(plays, key=lambda play: len(play.turns), default=None)
        if longest and longest.turns:
            last = len(longest.turns) - 1
            for number in sorted({0, min(1, last), last}):
                for text in trial.ODD_TEXTS:
                    self.branch(longest, number, text, stop=number + _USUAL_TURNS)

    def check_replays(self, plays: Sequence[Play]) -> bool:
        """The replays take their turns side by side, as games do in training, which shows up state that they share."""
        plans = [replace(play.plan, opening=[turn.text for turn in play.turns]) for play in plays]
        live = [(play, again) for play, plan in zip(plays, plans, strict=True) if (again := self.start(plan))]
        while live:
            play, again = live.pop(0)
            with self.guard(again):
                start = len(again.turns)
                if not again.game.outcome:
                    self.step(again)
                if difference := trial.first_difference(play, again, start):
                    cause = "The same seed and replies give another game, so it cannot be resumed or branched."
                    self.add("replay_differs", cause, f"{again.example()} {difference}")
                    return False
                live += [] if again.game.outcome else [(play, again)]
        return True

    def check_forfeits(self, plays: Sequence[Play], games: int) -> None:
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
            later = quits.turns[number + 1 :]  # a seat that may try again can still win by another's forfeit
            ended_by_it = not later or (quits.game.outcome == FORFEIT and not any(turn.invalid for turn in later))
            if gain > _TOLERANCE and ended_by_it:
                self.add("forfeit_pays", "A forfeit pays a seat better than playing on.", example)
        # Where the game goes on after a forfeit, one lucky ending proves nothing.
        of_all_seats = [one for of_seat in gains.values() for one in of_seat]
        for found in [*gains.values(), of_all_seats]:
            if _surely_positive([gain for gain, _ in found]):
                self.add("forfeit_pays", "On average, a forfeit pays a seat better than playing on.", max(found)[1])
        if plays and not gains:
            self.notes.append("No forfeit was compared with playing on: empty and nonsense replies were not refused.")

    def check_variety(self, roles: Sequence[str], games: int) -> None:
        """Compares the games that evaluation would play in the two held-out splits, and one instance's across seeds."""
        drawn = [self.instances(split) for split in ("validation", "test")]
        boards = [held_out_games(self.task, found, min(games, len(found)), self.seed) for found in drawn]
        validation, test = ([self.opening(*board, roles) for board in split] for split in boards)
        # Where there are few possible games, the splits share about as many by chance as each of them repeats.
        shared, repeats = len({*validation} & {*test}), len(validation + test) - len({*validation}) - len({*test})
        if (validation == test and shared > 1) or shared > 3 * repeats + 8:
            example = f"{shared} of {len(test)} test games begin exactly as a validation game does."
            self.add("same_games", "Validation plays the test's games.", example)
        first = drawn[1][0]
        if first.data.keys() <= {"number"} and len({self.opening(first, seed, roles) for seed in range(games)}) == 1:
            code = [f for _, f in inspect.getmembers(self.kind, inspect.isfunction) if f is not Game.__init__]
            code += filter(inspect.isfunction, [f.__globals__.get(name) for f in code for name in f.__code__.co_names])
            named = {name for function in code for name in function.__code__.co_names}
            if dice := named & _GENERATORS:
                example = f"{games} seeds gave the same game of {first.key}, and its code calls `{min(dice)}`."
                self.add("ignores_seed", "The game has chance of its own, which its seed does not change.", example)

    def opening(self, instance: Instance, seed: int, roles: Sequence[str]) -> str:
        """Returns all that the seats see and earn in a game's first turns. Their own dice are the same in each game."""
        play = Play(Plan(instance, self.seed, dict.fromkeys(roles, RANDOM)), self.task.start(instance, seed))
        with self.guard(play):
            while not play.game.outcome and len(play.turns) < _OPENING_TURNS:
                self.step(play)
        return repr(([turn.observation for turn in play.turns], [*map(play.game.observe, roles)], play.game.payoffs))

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
                            raise Broken("bad_measure", f"`measures` gives {short(measures)}.")
                        for name, value in measures.items():
                            self.check_number(f"The measure {name!r}", value, play)

    def check_number(self, what: str, value: Any, play: Play) -> None:
        is_number = isinstance(value, Real) or hasattr(value, "__float__")  # NumPy's booleans are not Real
        if not (is_number and math.isfinite(value)):
            self.add("bad_measure", f"{what} is {short(value)}.", play.example(), what)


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
