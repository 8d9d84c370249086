"""`Experiment`, `Checkpoint`, `play` and `run`, as a notebook uses them."""

import json
import logging
import os
import random
import signal
import sys

import numpy
import pytest
import torch
import transformers

from foresight import api
from foresight.api import Checkpoint, Experiment, Rsa, UserError, play
from foresight.training.loop import MetricsLog
from tests.api.helpers import EXAMPLES, SETTINGS, flags_for, manifest, notebook
from tests.oracle import stock_model
from tests.runs import _QUICK, distance, metrics


def test_an_experiment_gives_what_the_commands_give(tmp_path, cli, quick):
    out = tmp_path / "runs"
    experiment = Experiment("tiny", "RSA", preset="smoke", out=out, settings=_QUICK | {"foresight.eta": 0.5})
    sft = experiment.sft()
    checkpoint = experiment.train("fopo", online=True, name="mine")
    rows = experiment.evaluate(checkpoint)

    assert (sft.path, checkpoint.path) == (out / "tiny/rsa/sft", out / "tiny/rsa/mine")
    assert (checkpoint.name, os.fspath(checkpoint)) == ("mine", str(checkpoint.path))
    assert manifest(checkpoint.path)["settings"]["foresight.eta"] == 0.5
    assert checkpoint.metrics == metrics(checkpoint.path)
    assert [step["step"] for step in checkpoint.metrics] == [1, 2, 3]
    assert "cross_entropy" in sft.metrics[0]
    assert {row["checkpoint"] for row in rows} == {"mine"}
    assert rows == json.loads(cli("eval", "tiny", "RSA", *quick, "--checkpoint=mine", "--json"))
    assert rows == experiment.evaluate("mine")
    assert any(row["metric"] == "gain_over_sft" for row in experiment.evaluate())
    assert {row["checkpoint"] for row in experiment.evaluate(sft, name="few", settings={"eval.games": 2})} == {"few"}


def test_episodes_come_from_sft_or_from_any_checkpoint(shared):
    games, trained = shared.episodes(), shared.train("ppo", name="player", settings={"train": {"learning_rate": 0.01}})
    assert len(games) == SETTINGS["play.games"]
    assert games == list(api.load_episodes(trained.path.parent / "episodes/episodes.jsonl"))
    later = shared.episodes(trained)
    assert later == shared.episodes("player") == shared.episodes(trained, name="again")
    first, second = ({s.sampling.policy for e in found for s in e.seats if s.learner} for found in (games, later))
    assert first.isdisjoint(second)


def test_a_checkpoint_has_the_games_of_every_iteration_and_can_be_trained_on(shared):
    once = shared.train("ppo", name="longer").episodes
    twice = shared.train("ppo", name="longer", iterations=2)
    assert len(twice.episodes) == 2 * len(once) == 16
    assert twice.episodes[:8] == once
    assert all(any(turn.credit for turn in episode.turns) for episode in twice.episodes)
    assert {step["iteration"] for step in twice.metrics} == {1, 2}
    unmoved = shared.train("ppo", online=True, name="unmoved", start="longer", settings={"train.learning_rate": 0})
    assert distance(unmoved.path, twice.path) == 0 < distance(unmoved.path, shared.sft().path)


def test_an_evaluation_follows_its_checkpoint_and_keeps_the_old_one(shared):
    folder = shared.train("ppo", name="growing").path.parent / "eval/growing"
    shared.evaluate("growing")
    before = manifest(folder)["inputs"]
    shared.evaluate(shared.train("ppo", name="growing", iterations=2))
    (stale,) = folder.glob(".stale-*")
    assert manifest(stale)["inputs"] == before != manifest(folder)["inputs"]


def test_a_loaded_checkpoint_is_an_ordinary_model(shared):
    from foresight.models.loading import Policy

    checkpoint = shared.sft()
    model, tokenizer = checkpoint.load()
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "Round 1"}], return_tensors="pt")
    expected, base = (stock_model(Policy(checkpoint.base, path))(**chat).logits for path in (checkpoint.path, None))
    torch.testing.assert_close(model(**chat).logits.double(), expected, atol=1e-5, rtol=0)
    assert (expected - base).abs().max() > 1e-3
    assert model.generate(**chat, max_new_tokens=2).shape[1] > chat["input_ids"].shape[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: Experiment("tiny", "RSA", preset="smok"), "Did you mean smoke"),
        (lambda e: Experiment("tiny", "RSA", "smoke", settings={"train.bta": 1}), "Did you mean train.beta"),
        (lambda e: Experiment("tiny", int, "smoke"), "not a subclass"),
        (lambda e: e.train("fopp"), "Did you mean fopo"),
        (lambda e: e.train(online=True, iterations=2), "offline"),
        (lambda e: e.train(callbacks=print), "must be a list"),
        (lambda e: e.train(callbacks=[lambda: None]), r"a function of \(step\)"),
        (lambda e: e.train(settings={"reward.shaping": [lambda reward: 0]}), r"\(episode, role, reward\)"),
        (lambda e: e.train(start="nowhere"), "nowhere"),
        (lambda e: e.train(callbacks=[lambda step: 0], settings={"runtime.processes": 2}), "Put it in a file"),
        (lambda e: e.evaluate("nothing"), "no finished stage"),
        (lambda e: play("IPD", ["tit-for-tat"]), "a player for each"),
        (lambda e: play("RSA", dict.fromkeys(["speaker", "listener", "judge"], "scripted")), "no role 'judge'"),
        (lambda e: play("IPD", "tit-for-tat", games=0), "1 or more"),
        (lambda e: play("IPD", "tit-for-tat", split="tests"), "Did you mean test"),
        (lambda e: play("IPD", lambda game: "C"), r"\(game, role, rng\)"),
    ],
)
def test_a_mistake_is_a_user_error_and_writes_nothing(shared, call, message):
    before = set(shared.out.rglob("*"))
    with pytest.raises(UserError, match=message):
        call(shared)
    assert set(shared.out.rglob("*")) == before


def test_play_seats_scripts_functions_and_checkpoints(shared):
    nim = f"{EXAMPLES}/nim.py:Nim"
    games = play(nim, {"first": "perfect", "second": "random"}, games=20, settings={"nim.most_stones": 7})
    assert [game.reward("first") for game in games] == [1] * 20  # from 5, 6 or 7 stones, the first can always win
    assert games == play(nim, ["perfect", "random"], games=20, settings={"nim.most_stones": 7})
    assert games != play(nim, ["perfect", "random"], games=20, settings={"nim.most_stones": 7}, seed=1)

    (game,) = play(nim, [lambda game, role, rng: "1", lambda game, role, rng: "2"])
    assert [seat.player for seat in game.seats] == ["<lambda>", "<lambda>-2"]
    assert [turn.text for turn in game.turns[:3]] == ["1", "2", "1"]

    (game,) = play("IPD", [shared.sft(), "always-defect"], preset="smoke", settings=SETTINGS)
    assert [(seat.player, bool(seat.sampling)) for seat in game.seats] == [("sft", True), ("always-defect", False)]
    assert len(game.turns) == 6
    assert {game.instance.game for game in play("RSA+IPD", "scripted", games=2)} == {"RSA", "IPD"}


def test_play_keeps_the_temperature_of_a_fixed_seat(backbone):
    from foresight.games.base import FixedPlayer

    model = backbone("llama3").base.location

    class Hosted(api.GAMES["IPD"]):
        name = "Hosted"

        @classmethod
        def fixed_players_for(cls, settings):
            return {cls.roles[1]: FixedPlayer(model, 0.25)}

    (game,) = play(Hosted, "always-defect", settings={"matrix.rounds": 1, "chat.reply_tokens": 2})
    assert game.seats[1].sampling.temperature == 0.25


def test_a_built_in_game_can_be_subclassed(tmp_path):
    class Generous(Rsa):
        name = "Generous"
        reward_range = (0.0, 3.0)

        def finish(self, outcome, rewards):
            super().finish(outcome, {role: reward + 2 for role, reward in rewards.items()})

    assert [game.reward("speaker") for game in play(Generous, "scripted", games=3)] == [3, 3, 3]
    experiment = Experiment("tiny", Generous, "smoke", tmp_path, _QUICK)
    trained = experiment.train("ppo")
    assert trained.path == tmp_path / "tiny/generous/ppo"
    assert manifest(trained.path.parent / "episodes")["settings"]["rsa.objects"] == 4  # as the preset sizes RSA
    assert min(step["reward"] for step in trained.metrics) >= 2


def test_run_returns_a_status_for_a_bad_flag_and_for_help(capsys):
    assert api.run("train", "tiny", "RSA", "--no-such-flag") == 2
    assert "--no-such-flag" in capsys.readouterr().err
    assert api.run("train", "--algo", f"{EXAMPLES}/gae.py:Gae", "--help-settings", "algo.lam") == 0
    assert capsys.readouterr().out.startswith("algo.lam = 0.8\n    At 1 a turn")
    assert api.run("train", "--help-settings", "zzz") == 2


@pytest.mark.parametrize("through", ["run", "Experiment"])
def test_ctrl_c_comes_through_and_the_same_call_resumes(shared, monkeypatch, request, through):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # under nohup or `&` it would be ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def train():
        if through == "Experiment":
            return shared.train(online=True, name=through)
        return api.run("train", "tiny", "IPD", *flags_for(shared.out), "--online", f"--name={through}")

    def write_and_interrupt(log, step, values, write=MetricsLog.write):
        write(log, step, values)
        if step == 1:
            signal.raise_signal(signal.SIGINT)
            play("IPD", "scripted")  # as a callback might; it must not swallow the signal

    monkeypatch.setattr(MetricsLog, "write", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train()
    folder = shared.out / "tiny/ipd" / through
    assert len(metrics(folder)) == 1
    monkeypatch.undo()
    train()
    assert distance(folder, shared.train(online=True).path) == 0


def test_a_call_leaves_no_global_state(tmp_path):
    def state():
        return {
            "environment": dict(os.environ),
            "path": list(sys.path),
            "streams": (sys.stdout, sys.stderr),
            "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
            "logs": [(log.level, list(log.handlers)) for log in map(logging.getLogger, (None, "foresight"))],
            "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
            "torch": (torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_num_threads()),
            "transformers": (transformers.logging.is_progress_bar_enabled(), transformers.logging.get_verbosity()),
            "games": dict(api.GAMES),
        }

    transformers.logging.enable_progress_bar()
    before = state()
    experiment = Experiment("tiny", f"{EXAMPLES}/nim.py:Nim", "smoke", tmp_path, SETTINGS, trust_remote_code=True)
    checkpoint = experiment.train(online=True)
    assert isinstance(checkpoint, Checkpoint)
    checkpoint.load()
    assert state() == before


def test_notebook_code_cannot_go_to_other_processes(shared, monkeypatch):
    main = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    main.Mine = notebook("class Mine(Ppo): pass", Ppo=api.Ppo)["Mine"]
    with pytest.raises(UserError, match="Put it in a file"):
        shared.train(main.Mine, settings={"runtime.processes": 2})
