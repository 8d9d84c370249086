import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.runs import metrics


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
