"""Each broken game has one mistake, and `foresight check` must name that one and no other."""

import inspect
import json
import random
import signal
from argparse import Namespace
from typing import ClassVar

import pytest

from foresight.cli.check import check
from foresight.cli.parser import build_parser
from foresight.episode import Instance
from foresight.errors import UserError
from foresight.evaluation.check.checker import check_task
from foresight.games import BUILT_IN
from foresight.games.base import Game, SimultaneousGame, UnusableReply
from foresight.games.listed import pick, random_legal
from foresight.io import Section
from tests.games.tables import task_of


class Sound(Game):
    """Four digits are said in turn, and the first seat wins if their sum is even."""

    name = "Digits"
    roles = ("even", "odd")
    zero_sum, reward_range = True, (-1.0, 1.0)
    scripts: ClassVar = {"random": random_legal}

    def __init__(self, data, settings, seed):
        super().__init__(data, settings, seed)
        self.total = self.deal()
        self.show("even", f"Say 1 or 2. The sum is {self.total}.")

    def deal(self):
        return self.rng.randrange(100)

    def legal(self, role, pieces):
        return [] if pieces else ["1", "2"]

    def read(self, text):
        return pick(text, {"1": 1, "2": 2})

    def resolve(self, role, text):
        self.total += self.read(text)
        if len(self.history) < 4:
            self.tell(self.roles[len(self.history) % 2])
        else:
            self.end(1.0 - 2 * (self.total % 2))

    def tell(self, role):
        self.show(role, f"The sum is {self.total}.")

    def end(self, reward):
        self.finish("done", {"even": reward, "odd": -reward})


class OneGame:
    """As much of a Task as the check uses."""

    def __init__(self, game):
        self.games, self.settings = [game], {game.name: Section()}

    def start(self, instance, seed):
        return self.games[0](instance.data, Section(), seed)


def report_on(*bases, **changes):
    (report,) = check_task(OneGame(type("Changed", bases or (Sound,), changes)), games=20)
    return report


def instances(key=lambda split, n: f"{split}-{n}", data=lambda split, n: {}):
    return classmethod(
        lambda cls, settings, split, count, rng: [
            Instance(game=cls.name, key=key(split, n), data=data(split, n)) for n in range(5)
        ]
    )


def dealing(total):
    def start(self, data, settings, seed):
        self.deal = lambda: total(data)
        Sound.__init__(self, data, settings, seed)

    return start


def read_digits(self, text):
    if not text.isdigit() or len(text) > 9:
        raise UnusableReply
    return int(text)  # "²" is a digit, and no number


def read_forever(self, text):
    while not text:
        pass
    return Sound.read(self, text)


def ask_again(self, role):
    self.history.pop()
    self.show(role, "Try again.")


SHARED = {"total": 0}
shared_total = property(lambda self: SHARED["total"], lambda self, total: SHARED.update(total=total))

BROKEN = [
    ("exception", {"read": read_digits}),
    ("exception", {"deal": lambda self: self.settings.missing}),
    ("endless", {"end": lambda self, reward: [self.tell(role) for role in self.roles]}),
    ("endless", {"forfeit": ask_again, "read": lambda self, text: pick(text, {"never": 1}), "scripts": {},
                 "legal": Game.legal}),
    ("nobody_to_move", {"to_move": lambda self: Game.to_move(self) if len(self.history) < 3 else ()}),
    ("nobody_to_move", {"to_move": lambda self: "even"}),
    ("empty_observation", {"tell": lambda self, role: None}),
    ("bad_legal", {"legal": lambda self, role, pieces: ["1", "2"]}),
    ("bad_legal", {"legal": lambda self, role, pieces: [] if pieces else [1, 2]}),
    ("legal_refused", {"legal": lambda self, role, pieces: [] if pieces else ["1", "2", "3"], "scripts": {}}),
    ("script_forfeits", {"scripts": {"random": random_legal, "three": lambda game, role, rng: "3"}}),
    ("script_forfeits", {"scripts": {"number": lambda game, role, rng: 1}}),
    ("bad_reward", {"end": lambda self, reward: Sound.end(self, float("nan"))}),
    ("bad_reward", {"end": lambda self, reward: self.finish("done", {"even": reward, "odd": -reward, "Odd": 0})}),
    ("never_paid", {"end": lambda self, reward: self.finish("done", {"even": reward}), "zero_sum": False}),
    ("reward_range", {"end": lambda self, reward: self.finish("done", {"even": 2, "odd": 0}), "zero_sum": False}),
    ("reward_range", {"reward_range": None, "end": lambda self, reward: self.finish("done", {"even": 1}),
                      "zero_sum": False}),
    ("zero_sum", {"end": lambda self, reward: self.finish("done", {"even": reward, "odd": 0})}),
    ("cooperative", {"cooperative": True}),
    ("forfeit_pays", {"forfeit": lambda self, role: self.finish("forfeit", dict.fromkeys(self.roles, 0.0))}),
    ("replay_differs", {"deal": lambda self: random.randrange(10**9)}),
    ("replay_differs", {"total": shared_total}),
    ("replay_differs", {"scripts": {"dice": lambda game, role, rng: game.rng.choice("12")},
                        "tell": lambda self, role: self.show(role, str(self.rng.random()))}),
    ("splits_overlap", {"instances": instances(key=lambda split, n: str(n))}),
    ("splits_overlap", {"instances": instances(data=lambda split, n: {"start": n})}),
    ("same_games", {"instances": instances(key=lambda split, n: f"{split[:2]}{n}")}),  # with the same seeds
    ("same_games", {"__init__": dealing(lambda data: data["n"]),
                    "instances": instances(data=lambda split, n: {"n": n, "split": split})}),
    ("ignores_seed", {"deal": lambda self: random.Random(0).randrange(100)}),
    ("not_json", {"instances": instances(data=lambda split, n: {"die": random.Random(0)})}),
    ("not_json", {"instances": instances(data=lambda split, n: {split: {n: "a key that is no string"}})}),
    ("bad_instances", {"instances": classmethod(lambda *_: [])}),
    ("bad_instances", {"instances": instances(key=lambda split, n: str(random.random()))}),
    ("bad_measure", {"measures": classmethod(lambda cls, episode, role: {"last": episode.turns[3].round})}),
    ("bad_measure", {"measures": classmethod(lambda cls, episode, role: {"ending": episode.outcome})}),
    ("bad_measure", {"score": classmethod(lambda cls, episode, role: float("inf"))}),
    ("bad_panel", {"panel": classmethod(lambda cls: ["perfect"])}),
    ("official_unseated", {"officials": ("judge",)}),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "changes"), BROKEN, ids=[f"{kind}-{next(iter(c))}" for kind, c in BROKEN])
def test_a_mistake_is_named_once_and_alone(kind, changes):
    random.seed(0)
    assert [fault.kind for fault in report_on(**changes).faults] == [kind]


def roll(number):
    return random.Random(number).randrange(1000)


def test_a_game_that_is_dealt_by_its_number_has_both_faults():
    class Numbered(Sound):
        def __init__(self, data, settings, seed):
            self.number = data["number"]
            super().__init__(data, settings, seed)

        def deal(self):
            return roll(self.number)

    faults = report_on(Numbered).faults
    assert [fault.kind for fault in faults] == ["same_games", "ignores_seed"]


@pytest.mark.parametrize("deals", [2, 6, 30, 300])
def test_splits_that_share_games_by_chance_are_sound(deals):
    kind = type("Few", (Sound,), {"deal": lambda self: self.rng.randrange(deals)})
    assert not any(check_task(OneGame(kind), games=5, seed=seed)[0].faults for seed in range(5))


def test_an_exception_is_placed_in_the_users_file_with_the_reply_that_caused_it():
    (fault,) = report_on(read=read_digits).faults
    assert f"ValueError at {__file__}:{inspect.getsourcelines(read_digits)[1] + 3}, in read_digits" in fault.cause
    assert "²" in fault.example


def test_a_loop_without_end_is_interrupted(monkeypatch):
    monkeypatch.setattr("foresight.evaluation.check.plays.MOST_SECONDS", 0.5)
    before = signal.getsignal(signal.SIGVTALRM)
    (fault,) = report_on(read=read_forever).faults
    assert fault.kind == "hangs" and "in read_forever" in fault.cause
    assert signal.getsignal(signal.SIGVTALRM) == before


class Tolls(Sound):
    """Every turn costs 1."""

    zero_sum, reward_range = False, (0.0, 1.0)

    def read(self, text):
        move = super().read(text)
        self.pay({self.history[-1][0]: -1.0})
        return move

    def end(self, reward):
        self.finish("done", {})


def test_a_forfeit_must_not_be_a_way_out_of_costly_rounds():
    faults = {fault.kind: fault for fault in report_on(Tolls).faults}
    assert faults.keys() == {"forfeit_pays", "reward_range"}
    assert "and -2 by playing on" in faults["forfeit_pays"].example
    assert report_on(Tolls, reward_range=(-2.0, 0.0)).faults == []


def test_a_forfeit_after_which_the_game_goes_on_is_judged_on_average():
    def skip_the_turn(self, role):
        self.tell(self.roles[len(self.history) % 2])
        if len(self.history) == 4:
            self.end(0)

    def free_but_for_the_last(self, role):
        self.pay({role: -1.0 * (len(self.history) == 4)})
        skip_the_turn(self, role)

    (fault,) = report_on(Tolls, reward_range=(-2.0, 0.0), forfeit=free_but_for_the_last).faults
    assert fault.cause.startswith("On average")


def test_a_forfeit_must_not_end_a_round_that_others_are_still_answering():
    class Sealed(SimultaneousGame, Sound):
        def __init__(self, data, settings, seed):
            super().__init__(data, settings, seed)
            self.tell("odd")

        def resolve(self, role, text):
            if self.seal(role, self.read(text)):
                self.end(1.0)

    assert [fault.kind for fault in report_on(Sealed).faults] == ["turn_lost"]


def test_a_game_with_no_hints_is_played_by_guessing_or_else_said_to_be_unchecked():
    blind = {"legal": Game.legal, "scripts": {}}
    guessed = report_on(**blind)
    assert guessed.outcomes["done"] and not guessed.faults and not guessed.notes
    (note,) = report_on(**blind, read=lambda self, text: pick(text, {"a secret": 1})).notes
    assert "unchecked" in note


@pytest.mark.parametrize(
    "spec",
    [
        *(game.name for game in BUILT_IN),
        "debate",
        "examples/nim.py:Nim",
        "pettingzoo:tictactoe",
        "openspiel:kuhn_poker",
    ],
)
def test_the_shipped_games_are_sound(spec):
    (report,) = check_task(task_of(spec, "gamabench.rounds=2"), games=10)
    assert (report.faults, report.notes) == ([], [])
    assert sum(report.outcomes.values()) >= 20


def arguments(task, **flags):
    return Namespace(**vars(build_parser().parse_args(["check", task, "--games=10"])) | flags)


def test_the_command_sums_up_a_sound_game_in_the_same_words_for_the_same_seed(capsys):
    for seed in (0, 0, 1, 2, 3):
        check(arguments("examples/nim.py:Nim", seed=seed))
    first, again, *others = capsys.readouterr().out.splitlines()
    assert first.startswith("Nim: no fault in ") and first == again and set(others) != {first}
    with pytest.raises(SystemExit):
        build_parser().parse_args(["check", "IPD", "--games=0"])


def test_the_command_lists_faults_as_text_or_json_and_fails(tmp_path, capsys):
    file = tmp_path / "loud.py"
    file.write_text(
        "from foresight.api import Game\n"
        "class Loud(Game):\n"
        "    name, roles = 'Loud', ('solo',)\n"
        "    def observe(self, role): return 'Speak.'\n"
        "    def resolve(self, role, text):\n"
        "        print('debugging')\n"
        "        raise ValueError('\\x1b[2J')\n"
    )
    with pytest.raises(UserError, match=r"Loud has 1 fault\."):
        check(arguments(f"{file}:Loud"))
    text = capsys.readouterr().out
    assert f"1. ValueError at {file}:7, in resolve: \\x1b[2J" in text and "Example: " in text and "Fix: " in text
    with pytest.raises(UserError):
        check(arguments(f"{file}:Loud", json=True))
    assert [fault["kind"] for fault in json.loads(capsys.readouterr().out)[0]["faults"]] == ["exception"]


def test_a_bad_setting_is_not_blamed_on_the_game():
    with pytest.raises(UserError, match=r"rsa\.rational_rounds"):
        check(arguments("RSA", set=["rsa.rational_rounds=[99]"]))
