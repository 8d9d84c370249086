import itertools
import json
import shlex
import sys
from fractions import Fraction
from pathlib import Path
from random import Random

import pytest

from cooperative_rsa import generate, language, model
from cooperative_rsa.__main__ import main

CASES = Path(__file__).with_name("cases.jsonl")


def by_the_definition(objects, target):
    """The speaker and listener probabilities written out in full, with no shortcut."""

    def speaker(feature, o, pool):
        count = {f: sum(f in other for other in pool) for f in o}
        return Fraction(1, count[feature]) / sum(Fraction(1, n) for n in count.values()) if feature in o else 0

    def choice(o, pool):
        keys = []
        for column, feature in enumerate(o):
            total = sum(speaker(feature, other, pool) for other in pool)
            listener = {other: speaker(feature, other, pool) / total for other in pool}
            rank = sorted(set(listener.values()), reverse=True).index(listener[o])
            keys.append((rank, list(listener.values()).count(listener[o]), column))
        return o[min(keys)[2]]

    said = []
    while len(objects) > 1:
        said.append(choice(target, objects))
        kept = [o for o in objects if choice(o, objects) == said[-1]]
        if kept == objects:
            return None
        objects = kept
    return said


def printed(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_solve_prints_the_cases(capsys):
    assert main(["solve", str(CASES)]) == 0
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    assert printed(capsys) == [{"rounds": case["rounds"], "features": case["features"]} for case in cases]


def test_solve_agrees_with_the_definition():
    rng = Random(0)
    for _ in range(200):
        everything = list(itertools.product(*generate.PAIRS[: rng.randint(2, 5)]))
        objects = rng.sample(everything, rng.randint(2, min(10, len(everything))))
        assert model.solve(objects, objects[0]) == by_the_definition(objects, objects[0])


@pytest.mark.parametrize(("rounds", "exponent", "paid"), [(1, 1, 1), (2, 1, 1), (3, 1, 0.75), (5, 2, 1 / 16)])
def test_reward(rounds, exponent, paid):
    assert model.reward(rounds, rational_rounds=2, round_limit=5, exponent=exponent) == paid


def test_splits_share_no_board_whatever_the_seed():
    boards = [
        {i.board for i in itertools.islice(generate.instances(4, 3, Random(n), pairs=generate.PAIRS[:4], split=s), 60)}
        for n, s in enumerate(generate.SPLITS)
    ]
    assert sum(map(len, boards)) == len(set.union(*boards)) > 60


def test_a_small_supply_ends_without_repeats():
    found = list(generate.instances(2, 1, Random(0), pairs=generate.PAIRS[:1]))
    assert sorted(instance.target for instance in found) == [("blue",), ("red",)]


def test_the_built_in_pairs_are_usable():
    generate.check_pairs(generate.PAIRS)
    with pytest.raises(ValueError, match="'target' cannot be a feature"):
        generate.check_pairs([("target", "decoy")])


@pytest.mark.parametrize("teacher", ["rational", "literal"])
def test_generate_by_size_rounds_and_teacher(capsys, teacher):
    main(["generate", "--count=30", "--objects=6", "--features=4", "--rounds", "2", f"--teacher={teacher}"])
    games = printed(capsys)
    assert len(games) == 30
    for game in games:
        objects = [tuple(name.split()) for name in game["referent_set"]]
        assert len(by_the_definition(objects, tuple(game["target_referent"].split()))) == 2
        assert game["history"][-1]["content"] == f"I know the target object: {game['target_referent']}"
    assert ({game["rounds"] for game in games} == {2}) == (teacher == "rational")


def test_a_rewording_is_kept_only_if_it_means_the_same():
    instance = next(generate.instances(8, 5, Random(0), rounds=[2]))
    plain = generate.dialogue(instance, "rational", Random(1))
    polite = generate.dialogue(instance, "rational", Random(1), lambda text: f"Well, {text}")
    assert [turn["content"] for turn in polite] == [f"Well, {turn['content']}" for turn in plain]
    assert generate.dialogue(instance, "rational", Random(1), lambda text: f"{text} {instance.target[0]}") == plain
    assert not language.same_meaning("I know the target object: red", "Is it red?", {"red"})


def test_any_command_can_reword(capsys):
    main(["generate", "--count=1", "--reword", shlex.join([sys.executable, "-c", "print(input().upper())"])])
    assert all(turn["content"].isupper() for turn in printed(capsys)[0]["history"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n{oops", "line 2"),
        ('{"referent_set": ["red", "blue"], "target_referent": "green"}', "'green' is not in"),
        ('{"referent_set": ["red", "red"], "target_referent": "red"}', "distinct"),
        ('{"referent_set": "red"}', "a list of strings"),
        ('{"referent_set": ["red", "blue"], "target_referent": "red", "pairs": 5}', "a list of two words"),
        ('{"referent_set": ["red", "blue"], "target_referent": "red", "pairs": [[]]}', "a list of two words"),
        ('{"referent_set": ["red", "blue"], "target_referent": "red", "pairs": [["red", "tan"]]}', "holds 'blue'"),
    ],
)
def test_a_bad_file_is_named(tmp_path, capsys, content, cause):
    (tmp_path / "bad.jsonl").write_text(content)
    assert main(["solve", str(tmp_path / "bad.jsonl")]) == 2
    message = capsys.readouterr().err
    assert "bad.jsonl" in message
    assert cause in message
