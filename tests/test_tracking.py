import json
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.runs import ROOT, metrics, run_sealed


def test_tensorboard_gets_the_metrics(cli, quick):
    folder = cli("train", "tiny", "WordTaboo", *quick, "--online", "--tracker=tensorboard").strip()
    events = EventAccumulator(f"{folder}/tensorboard").Reload().Scalars("entropy")
    assert [(e.step, e.value) for e in events] == [(s["step"], pytest.approx(s["entropy"])) for s in metrics(folder)]


@pytest.mark.parametrize("method", ["start", "log", "finish"])
def test_a_trackers_failure_does_not_stop_a_run(cli, quick, monkeypatch, caplog, method):
    monkeypatch.setattr(f"accelerate.tracking.TensorBoardTracker.{method}", lambda *_, **__: 1 / 0)
    assert len(metrics(cli("sft", "tiny", "RSA", *quick, "--tracker=tensorboard"))) == 3
    assert "tensorboard failed" in caplog.text


def test_a_missing_tracker_is_named_before_any_work(refused, quick, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "aim", None)
    assert "[aim]" in refused("sft", "tiny", "RSA", *quick, "--tracker=aim")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_wandb_aim_and_trackio_get_one_named_run_with_its_settings_across_a_stop(backbone, quick, tmp_path):
    policy = backbone("llama3")
    command = ["train", policy.base.location, "WordTaboo", f"--from={policy.checkpoint}", "--online", *quick]
    command += ["--tracker=wandb", "--tracker=aim", "--tracker=trackio", "--set=train.beta=0.125"]
    command += ["--set=runtime.tracker_project=ours", "--set=runtime.tracker_run=trial", "--set=runtime.save_seconds=0"]
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    done = run_sealed(ROOT / "tests/trackers.py", tmp_path, json.dumps(command), TRACKIO_DIR=str(tmp_path), **offline)
    assert "is switched off" not in done.stderr
    steps = metrics(tmp_path / "runs/llama3/wordtaboo/fopo-online")
    entropy = [[step["step"], pytest.approx(step["entropy"])] for step in steps]
    run = {"project": "ours", "name": "trial/fopo-online", "beta": 0.125, "entropy": entropy}
    assert json.loads((tmp_path / "tracked.json").read_text()) == {name: [run] for name in ("wandb", "aim", "trackio")}
