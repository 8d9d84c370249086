import json
import os
import resource
import signal
from pathlib import Path

import pytest
import torch

from foresight.cli.main import main
from foresight.training.loop import MetricsLog
from tests.runs import ROOT, results, run_sealed


class Killed(BaseException):
    pass


@pytest.fixture
def command(quick):
    # Two parts of games, and a checkpoint after every step.
    flags = ["--set=runtime.save_seconds=0", "--set=runtime.parallel_games=1", "--set=sft.kl=0.1", "--iterations=2"]
    return ["train", "tiny", "WordTaboo", *quick, *flags]


@pytest.mark.slow
def test_a_death_in_the_middle_of_every_save_changes_nothing(command, tmp_path, monkeypatch):
    main([*command, f"--out={tmp_path / 'unbroken'}"])
    deaths, saves = [], []
    replace, save = Path.replace, torch.save

    def die_once(occasion, half_written):
        if occasion not in deaths:
            deaths.append(occasion)
            half_written.write_bytes(half_written.read_bytes()[:20])
            raise Killed

    def mortal_replace(scratch, target):
        die_once((target, target.exists()), scratch)  # the first write of each file, and the first rewrite
        return replace(scratch, target)

    def mortal_save(content, path, *rest, **options):
        save(content, path, *rest, **options)
        saves.append((path, content["step"]))
        die_once(path, Path(path))

    monkeypatch.setattr(Path, "replace", mortal_replace)
    monkeypatch.setattr(torch, "save", mortal_save)
    for _ in range(300):
        try:
            assert main(command) == 0
            break
        except Killed:
            continue
    assert len(deaths) > 60
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")
    # Had training started again from step 0 each time, the first checkpoint would have been written more often.
    assert sum(path.match("sft/work/*") and step == 1 for path, step in saves) <= 4


@pytest.mark.parametrize("algorithm", ["fopo", "archer"])
@pytest.mark.slow
def test_online_training_in_a_league_resumes_exactly_after_every_step(quick, tmp_path, monkeypatch, algorithm):
    settings = {
        "runtime.save_seconds": 0, "online.steps": 5, "online.validate_every": 2, "online.record_every": 1,
        "online.games": 8, "play.plays": 2, "play.scripted_share": 0.2, "chat.legal_only": "true",
        "league.snapshot_every": 1, "league.snapshots": 2, "league.exploiter_every": 2, "league.exploiter_steps": 1,
        "league.exploiter_share": 0.3, "train.entropy": 0.1, "train.final_entropy": 0, "train.learning_rate": 0.01,
    }  # fmt: skip
    flags = [f"--algo={algorithm}", "--online", "--league", *(f"--set={k}={v}" for k, v in settings.items())]
    command, deaths, save = ["train", "tiny", "IPD", *quick, *flags], set(), torch.save
    assert main([*command, f"--out={tmp_path / 'unbroken'}"]) == 0

    def mortal_save(content, path, *rest, **options):
        save(content, path, *rest, **options)
        if "-online" in str(path) and content["step"] not in deaths:
            deaths.add(content["step"])
            raise Killed

    monkeypatch.setattr(torch, "save", mortal_save)
    for _ in range(5):
        with pytest.raises(Killed):
            main(command)
    assert main(command) == 0
    found = results(tmp_path / "runs")
    assert found == results(tmp_path / "unbroken")
    games = b"".join(content for path, content in found.items() if path.parent.name == "games")
    assert all(player in games for player in (b'"snapshot-', b'"exploiter"', b'"scripted"'))


@pytest.mark.slow
def test_sigkill_at_random_moments_change_nothing():
    """A few of the rounds that benchmarks/faults.py runs many of."""
    stages = ["sft", "fopo/iteration-1", "fopo-online"]
    found = json.loads(run_sealed(ROOT / "benchmarks/faults.py", "--kills=2", "--json", "--stages", *stages).stdout)
    assert [stage["stage"] for stage in found] == stages
    assert all(stage["kills"] >= 2 and stage["same_result"] for stage in found)


@pytest.mark.parametrize(
    ("flags", "stage", "number"),
    [([], "sft", signal.SIGINT), ([], "iteration-1", signal.SIGTERM), (["--online"], "fopo-online", signal.SIGHUP)],
)
@pytest.mark.slow
def test_a_polite_signal_saves_the_step_in_hand(quick, tmp_path, monkeypatch, request, flags, stage, number):
    before = signal.signal(number, signal.SIG_DFL)  # under nohup or `&` it would be ignored
    request.addfinalizer(lambda: signal.signal(number, before))
    command, steps, write = ["train", "tiny", "WordTaboo", *quick, *flags], [], MetricsLog.write
    assert main([*command, f"--out={tmp_path / 'unbroken'}"]) == 0

    def write_and_signal(log, step, metrics):
        write(log, step, metrics)
        if log.path.parent.name == stage:
            steps.append(step)
            if steps == [1, 2]:
                signal.raise_signal(number)

    monkeypatch.setattr(MetricsLog, "write", write_and_signal)
    monkeypatch.setattr(os, "dup2", lambda *_: None)  # after SIGHUP it would take the tests' own output away
    assert (main(command), steps) == (128 + number, [1, 2])
    assert main(command) == 0
    assert steps == list(range(1, len(steps) + 1))  # none was taken twice
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")


@pytest.mark.parametrize("stage", ["sft", "iteration-1"])
@pytest.mark.slow
def test_a_disk_that_fills_leaves_the_last_checkpoint_whole(command, refused, tmp_path, monkeypatch, stage):
    """A limit on the size of files fails the same writes."""
    assert main([*command, f"--out={tmp_path / 'unbroken'}"]) == 0
    write, limits, kept = MetricsLog.write, resource.getrlimit(resource.RLIMIT_FSIZE), {}

    def write_and_fill(log, step, metrics):
        write(log, step, metrics)
        if (log.path.parent.name, step) == (stage, 2):
            kept.update({path: path.read_bytes() for path in log.path.parent.glob("work/**/*") if path.is_file()})
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    with monkeypatch.context() as patch:
        patch.setattr(MetricsLog, "write", write_and_fill)
        try:
            message = refused(*command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The disk is full" in message
    assert any(path.match("state.pt") for path in kept)
    assert kept == {path: path.read_bytes() for path in kept}
    assert main(command) == 0
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")
