import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from foresight.cli.main import main
from tests.runs import results


class Killed(BaseException):
    pass


@pytest.fixture
def command(quick):
    # Two parts of games, and a checkpoint after every step.
    flags = ["--set=runtime.save_seconds=0", "--set=runtime.parallel_games=1", "--set=sft.kl=0.1", "--iterations=2"]
    return ["train", "tiny", "WordTaboo", *quick, *flags]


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
        saves.append(path)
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
    assert sum(str(path).endswith("sft/work/checkpoint-1/optimizer.pt") for path in saves) <= 4


@pytest.mark.parametrize("algorithm", ["fopo", "archer"])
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
        if "-online" in str(path) and content["progress"]["steps"] not in deaths:
            deaths.add(content["progress"]["steps"])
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


def test_sigkill_in_sft_and_in_the_update(command, tmp_path):
    command = [*command, "--set=sft.epochs=8", "--set=train.epochs=6"]
    main([*command, f"--out={tmp_path / 'unbroken'}"])
    run = tmp_path / "runs" / "tiny" / "wordtaboo"
    for stage, saved in [("sft", "checkpoint-*/whole"), ("fopo/iteration-1", "state.pt")]:
        with subprocess.Popen([sys.executable, "-m", "foresight", *command], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not any((run / stage / "work").glob(saved)):
                time.sleep(0.005)
            os.kill(process.pid, signal.SIGKILL)
        assert not json.loads((run / stage / "manifest.json").read_text())["finished"]
    assert main(command) == 0
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")
