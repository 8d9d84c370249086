"""What a command need not load, wait for or hold in memory."""

import dataclasses
import json
import os
import subprocess
import sys
import threading

import pytest
import torch

from foresight.algorithms.sample import Sample
from foresight.cli.main import main
from foresight.config.settings import TrainSettings
from foresight.episode import Episode
from foresight.io import read_models
from foresight.models.loading import load_model
from foresight.rollout.engines.base import LocalEngine
from foresight.runtime import cores
from foresight.training.data.samples import make_samples, stored_samples
from foresight.training.data.trainset import SeatRow
from foresight.training.update.trainer import Trainer
from tests.runs import ROOT, as_flags, lines, metrics, results

_WITHOUT_TORCH = """
import json, sys
from foresight.cli.main import main
print([main(command) for command in json.loads(sys.argv[1])], {"torch", "transformers"} & set(sys.modules))
"""
_LAGGING = {
    "online.lag": 1, "online.steps": 4, "online.record_every": 1, "online.validate_every": 2, "chat.legal_only": "true",
    "train.learning_rate": 0.01, "play.plays": 2, "runtime.save_seconds": 0, "league.snapshot_every": 1,
}  # fmt: skip


@pytest.mark.slow
def test_a_finished_command_and_a_wrong_setting_need_no_pytorch(backbone, quick, cli):
    commands = [
        [verb, model, "IPD", *quick, *flags]
        for model in ("tiny", backbone("qwen3").base.location)
        for verb, *flags in (["train"], ["train", "--online"], ["eval", "--set=eval.cross_games=1"])
    ]
    for command in commands:
        cli(*command)
    commands.append(["train", "tiny", "RSA", "--set=train.bta=1"])
    done = subprocess.run(
        [sys.executable, "-c", _WITHOUT_TORCH, json.dumps(commands)], capture_output=True, text=True, cwd=ROOT
    )
    assert done.stdout.splitlines()[-1] == "[0, 0, 0, 0, 0, 0, 2] set()", done.stderr


def test_scripted_dialogues_are_the_same_on_any_number_of_cores(cli, tmp_path, monkeypatch):
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(cores, "_WORTH_A_PROCESS", 5)
    for count in (1, 3):
        monkeypatch.setattr(cores, "usable_cores", lambda count=count: count)
        cli("data", "RSA+WordTaboo", "--preset=smoke", "--set=data.dialogues=40", f"--out={tmp_path / str(count)}")
    assert len(forks) == 3
    assert results(tmp_path / "1") == results(tmp_path / "3")


def test_a_failure_on_another_core_is_raised_here(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        cores.spread(lambda numbers: [1 / (999 - number) for number in numbers], range(1000))


def test_samples_that_stay_on_disk_are_those_that_would_be_loaded(quick, cli, tmp_path):
    cli("trainset", "tiny", "WordTaboo", *quick)
    trainset, games = (tmp_path / f"runs/tiny/wordtaboo/{name}/{name}.jsonl" for name in ("trainset", "episodes"))
    episodes = [episode.as_text() for episode in read_models(Episode, games)]
    loaded = make_samples(read_models(SeatRow, trainset), TrainSettings(), episodes)

    def plain(sample):
        found = {field.name: getattr(sample, field.name) for field in dataclasses.fields(Sample)}
        tensors = {name: found[name].tolist() for name in ("sampled", "reference")}
        return found | tensors | {"dialogue": [turn.index for turn in sample.dialogue]}

    stored = stored_samples(trainset, games, TrainSettings())
    assert [*map(plain, stored)] == [*map(plain, loaded)]
    assert not {"span", "sampled", "episode", "text"} & vars(stored[0]).keys()


@pytest.fixture
def lagging(backbone, quick):
    policy = backbone("qwen3")
    start = [policy.base.location, "IPD", f"--from={policy.checkpoint}"]
    return ["train", *start, *quick, "--online", "--algo=ppo", *as_flags(_LAGGING)]


@pytest.mark.slow
def test_a_lag_plays_with_the_weights_of_the_step_before(lagging, cli):
    def logprobs(folder, step):
        games = lines(f"{folder.strip()}/games/step-{step:06d}.jsonl")
        return [turn["tokens"]["logprobs"] for game in games for turn in game["turns"] if turn["tokens"]]

    lagged, prompt = cli(*lagging), cli(*lagging, "--name=prompt", "--set=online.lag=0")
    still = cli(*lagging, "--name=still", "--set=online.lag=0", "--set=train.learning_rate=0")
    assert logprobs(lagged, 2) == logprobs(still, 2) != logprobs(prompt, 2)
    assert logprobs(lagged, 3) != logprobs(still, 3)
    assert max(step["sampler_gap"] for step in metrics(lagged)) < 1e-4


@pytest.mark.slow
def test_a_lagging_run_plays_during_the_update_and_resumes_exactly(lagging, tmp_path, monkeypatch):
    command = [*lagging, "--league", "--set=league.exploiter_share=0"]
    assert main([*command, f"--out={tmp_path / 'in-turn'}"]) == 0

    class Elsewhere(LocalEngine):
        def is_apart_from(self, trainers):
            return True

        def sampler(self, *arguments):
            if threading.current_thread() is not threading.main_thread():
                overlaps.append(updating.acquire(timeout=30))  # so these games begin only once an update has
            return super().sampler(*arguments)

    def engine(policy, runtime, *_):
        return Elsewhere(load_model(policy, runtime), runtime.pack_tokens)

    def announced(trainer, *arguments):
        updating.release(10)
        return step(trainer, *arguments)

    def mortal_save(content, *rest):
        save(content, *rest)
        if content["step"] == 2 and not deaths:
            deaths.append(1)
            raise KeyboardInterrupt

    updating, overlaps, deaths, step, save = threading.Semaphore(0), [], [], Trainer.step, torch.save
    monkeypatch.setattr("foresight.rollout.engines.choose.open_engine", engine)
    monkeypatch.setattr(Trainer, "step", announced)
    monkeypatch.setattr(torch, "save", mortal_save)
    assert [main(command), main(command)] == [130, 0]
    assert len(overlaps) >= 3
    assert all(overlaps)
    assert results(tmp_path / "runs") == results(tmp_path / "in-turn")


def test_the_page_and_a_game_server_start_without_pytorch():
    program = "import sys, foresight.cli.servers; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
