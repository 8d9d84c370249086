import json
import re
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

from foresight.evaluation.bench import bench_matches, leaderboard, summarise_bench
from foresight.games import GAMES
from foresight.games.base import UnusableReply
from foresight.games.gamabench import BENCH_GAMES
from foresight.games.gamabench.params import TableSettings
from foresight.resolve.choices import Choices
from foresight.rollout.play import play
from foresight.rollout.players.base import Player, Reply
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.replay import replay

CASES = Path(__file__).parents[3] / "shared" / "cases" / "gamabench.jsonl"
with_saved_games = pytest.mark.skipif(not CASES.exists(), reason="the benchmark's saved games (GPL) are not shipped")


def start(name, seed=0, data=(), **settings):
    return GAMES[name](dict(data), TableSettings(**settings), seed)


def bench(player, *assignments, preset="gpu"):
    config, task = Choices("GAMABench", preset=preset, assignments=assignments).resolve()
    return play(task, bench_matches(task, config.bench, 0), {"policy": player})


def saved_games():
    return [json.loads(line) for line in CASES.read_text().splitlines()]


@with_saved_games
def test_the_judge_gives_every_saved_score_and_the_whole_leaderboard(cli):
    scores, cells = (
        [json.loads(line)["score"] for line in cli("judge", "gamabench", CASES).splitlines()],
        defaultdict(list),
    )
    assert scores == pytest.approx([case["score"] for case in saved_games()], abs=1e-6)
    for case, score in zip(saved_games(), scores, strict=True):
        if case["leaderboard"]:
            cells[case["model"], case["game"]].append(score)
    published = [result for result in leaderboard() if result["matchup"] != "mean_of_7"]
    assert len(published) == 117
    for result in published:
        games = [game.name for game in BENCH_GAMES] if result["game"] == "GAMABench" else [result["game"]]
        ours = fmean(fmean(cells[result["checkpoint"], game.lower()]) for game in games)
        assert ours == pytest.approx(result["mean"], abs=0.051)


@with_saved_games
def test_the_engines_give_the_saved_payoffs_winners_and_valuations():
    cases = [case for case in saved_games() if case.keys() & {"totals", "winning_numbers"}]
    assert {case["game"] for case in cases} == {"guess", "bar", "dollar", "diner", "auction"}
    for case in cases:
        players, told = case["params"].pop("players"), []
        game = start(case["game"].title(), data={"params": case["params"]}, players=players, rounds=99)
        for moves in case["rounds"]:
            if case["game"] == "auction":
                assert game.valuations == moves["valuations"]
                game.rng.choice = lambda tied, winner=moves["winner"]: tied[tied.index(winner)]
                moves = moves["bids"]
            for role, move in zip(game.roles, moves, strict=True):
                game.make(role, move)  # some are illegal, so they cannot go through `act`
            told.append(game.observe("player_1"))
        if case["game"] == "guess":
            assert [int(re.findall(r"winning number (\d+)", text)[0]) for text in told] == case["winning_numbers"]
        else:
            totals = [sum(p.reward for p in game.payoffs if p.role == role) for role in game.roles]
            assert totals == pytest.approx(case["totals"]), case["source"]


def test_ideal_players_reach_the_maximum_through_text():
    scores = {e.instance.game: e.table_score for e in bench(ScriptedPlayer("ideal"), "bench.runs=1")}
    assert scores == pytest.approx({game.name: 100 for game in BENCH_GAMES} | {"Auction": 94.5})


def test_ideal_players_reach_it_in_every_sweep():
    episodes = bench(ScriptedPlayer("ideal"), "gamabench.rounds=2", "runtime.device=cpu", preset="sweeps")
    assert len(episodes) == 46
    assert {round(e.table_score, 9) for e in episodes if e.instance.game != "Auction"} == {100}


def test_random_play_scores_what_theory_says():
    results = summarise_bench(bench(ScriptedPlayer("random")))
    scores = {r["game"]: r["mean"] for r in results if r["metric"] == "score"}
    expected = {"Guess": 50, "Bar": 75.4, "Dollar": 0, "Goods": 50, "Diner": 50, "Auction": 94.5 / 2}
    assert {game: scores[game] for game in expected} == pytest.approx(expected, abs=4)
    means = {r["matchup"]: r["mean"] for r in results if (r["game"], r["metric"]) == ("GAMABench", "score")}
    total = sum(scores[game.name] for game in BENCH_GAMES)
    assert means == pytest.approx({"mean_of_8": total / 8, "mean_of_7": (total - scores["Goods"]) / 7})


def first_seats_view(name, moves, **settings):
    game = start(name, players=len(moves), **settings)
    for role, move in zip(game.roles, moves, strict=True):
        assert game.act(role, game.say(role, move))
    return game.observe("player_1")


def test_a_seat_sees_nothing_of_what_is_private_to_others():
    assert first_seats_view("Dollar", [5, 10, 30]) == first_seats_view("Dollar", [5, 39, 1])
    assert first_seats_view("Guess", [5, 10, 30]) == first_seats_view("Guess", [5, 30, 10])
    assert first_seats_view("Diner", ["cheap", "cheap", "costly"]) == first_seats_view(
        "Diner", ["cheap", "costly", "cheap"]
    )
    assert first_seats_view("Auction", [50, 1, 0]) == first_seats_view("Auction", [50, 29, 0])
    quiet, busy = ["stay", "stay", "go"], ["stay", "go", "go"]
    assert first_seats_view("Bar", quiet) == first_seats_view("Bar", busy)
    explicit = {"bar": {"mode": "explicit"}}
    assert first_seats_view("Bar", quiet, **explicit) != first_seats_view("Bar", busy, **explicit)

    auctions = [start("Auction", auction={"seed": seed}) for seed in range(60)]
    assert len({game.observe("player_1") for game in auctions}) == len({game.valuations[0] for game in auctions})

    def last_pirates_view(votes):
        game = start("Pirate", players=5)
        game.act("player_1", '{"proposal": [100, 0, 0, 0, 0]}')
        return [turn.observation for turn in replay(game, zip(game.roles[1:], votes, strict=True))][-1], game.observe(
            "player_5"
        )

    accept, reject = '{"decision": "accept"}', '{"decision": "reject"}'
    assert last_pirates_view([accept, reject, reject, reject]) == last_pirates_view([reject, accept, reject, reject])


@pytest.mark.parametrize("name", [game.name for game in BENCH_GAMES[:6]])
def test_nothing_is_shown_before_the_last_seat_has_moved(name):
    game = start(name)
    game.observe("player_10")
    for role in game.roles[:-1]:
        game.act(role, game.say(role, game.random_move(role, Random(0))))
    assert game.observe("player_10") == ""


@pytest.mark.parametrize(
    ("name", "text", "move"),
    [
        ("Guess", 'Sure!\n```json\n{"chosen_number": "33"}\n```', 33),
        ("Guess", "I pick {'Chosen_Number': 7.0,} then.", 7),
        ("Guess", 'The format is {"chosen_number": <integer>}. {"chosen_number": 1} No: {"chosen_number": 2}', 2),
        ("Guess", '{"chosen_number": 5, "explanation": "not \\"chosen_number\\": 6"}', 5),
        ("Bar", '{"DECISION": " Go"}', "go"),
        ("Battle", '{"action": "shoot", "target": "Player_10"}', "player_10"),
        ("Battle", '{"action": "miss", "target": 1}', "player_1"),
        ("Battle", '{"action": "shoot", "target": null}', None),
        ("Pirate", json.dumps({"proposal": {f"{n}-th": "10" for n in range(1, 11)}}, indent=2), [10] * 10),
        *(("Guess", f'{{"chosen_number": {n}}}', UnusableReply) for n in ("101", "-1", "3.5", '""', "9" * 5000)),
        ("Guess", "50", UnusableReply),
        ("Diner", '{"chosen_dish": "cheap_dish"}', UnusableReply),
        ("Auction", '{"bid": 201}', UnusableReply),
        ("Battle", '{"target": "player_11"}', UnusableReply),
        ("Pirate", '{"proposal": [101, -1, 0, 0, 0, 0, 0, 0, 0, 0]}', UnusableReply),
        ("Pirate", '{"proposal": [50, 50]}', UnusableReply),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_replies_are_read_as_models_write_them(name, text, move):
    if move is UnusableReply:
        with pytest.raises(UnusableReply):
            start(name).parse("player_1", text)
    else:
        assert start(name).parse("player_1", text) == move


class Stammerer(Player):
    """Gives `failures` unusable replies before each good one."""

    def __init__(self, failures):
        self.failures, self.conversations = failures, []

    def speak(self, asks):
        self.conversations += [ask.messages() for ask in asks]
        return [
            Reply('So: {"bid_amount": 7}' if len(a.past) % (self.failures + 1) == self.failures else "Er") for a in asks
        ]


@pytest.mark.parametrize(("failures", "invalid", "random_moves"), [(0, 0, 0), (2, 2 / 3, 0), (99, 1, 1)])
def test_three_tries_and_then_a_seeded_random_move(failures, invalid, random_moves):
    player, flags = Stammerer(failures), ["bench.games=[dollar]", "bench.runs=1", "gamabench.rounds=2"]
    episodes = bench(player, *flags)
    found = {result["metric"]: result["mean"] for result in summarise_bench(episodes)}
    assert (found["invalid"], found["random_moves"]) == pytest.approx((invalid, random_moves))
    assert len(episodes[0].turns) == 20 * min(3, failures + 1)
    assert episodes == bench(Stammerer(failures), *flags)
    rules, said, _ = player.conversations[-1]
    assert rules == player.conversations[0][0]
    assert re.fullmatch(r'\{"bid_amount": \d+\}', said["content"])


@pytest.mark.parametrize("kind", BENCH_GAMES)
def test_in_training_silence_gets_the_worst_payoff_and_every_listed_reply_is_legal(kind):
    game, rng = kind({}, TableSettings(players=4, rounds=3), 0), Random(0)
    while not game.outcome:
        role, pieces = game.to_move()[0], ()
        while options := game.legal(role, pieces):
            pieces += (rng.choice(options),)
        assert game.act(role, "" if role == "player_1" else "".join(pieces)) == (role != "player_1")
    assert {p.reward for p in game.payoffs if p.role == "player_1"} == {game.worst}
    assert game.worst <= min(payoff.reward for payoff in game.payoffs)


def test_a_persona_and_a_chain_of_thought_reach_the_prompt():
    prompt = start("Bar", persona="You are {shy}.", chain_of_thought=True).observe("player_3")
    assert prompt.startswith("You are {shy}.\n")
    assert '{"explanation": ' in prompt


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"game": "gues", "rounds": [[1]]}, "Did you mean guess?"),
        ({"game": "guess", "rounds": []}, "rounds"),
        ({"game": "guess", "rounds": [[1, 2]]}, "each round needs 10 moves"),
        ({"game": "bar", "params": {"players": 2}, "rounds": [["go", "fly"]]}, "'go' or 'stay'"),
        ({"game": "pirate", "rounds": [{"proposal": [1, 99], "votes": ["accept"]}]}, "a vote for each share"),
    ],
)
def test_a_malformed_saved_game_is_named(refused, jsonl, record, message):
    printed = refused("judge", "GAMABench", jsonl([record]))
    assert "line 1" in printed
    assert message in printed
