"""What `runtime.precision=auto` comes to on a CPU, and that bfloat16 never rounds trained weights away."""

import json
from pathlib import Path

import pytest

from foresight.resolve.choices import Choices
from tests.runs import distance, lines


@pytest.fixture
def played_in(backbone, cli, quick, monkeypatch):
    """Plays some episodes on a processor with or without bfloat16, and returns the precisions that they record."""

    def play(native, *flags):
        monkeypatch.setattr("foresight.hardware.devices.cpu_has_bfloat16", lambda: native)
        folder = cli("episodes", backbone("llama3").base.location, "WordTaboo", *quick, "--preset=cpu", *flags)
        episodes = lines(Path(folder.strip(), "episodes.jsonl"))
        return {seat["sampling"]["precision"] for e in episodes for seat in e["seats"] if seat.get("sampling")}

    return play


def test_a_run_takes_bfloat16_only_while_the_processor_has_it(played_in):
    assert played_in(True) == {"bfloat16"}
    assert played_in(False, "--name=elsewhere") == {"float32"}
    assert played_in(True, "--name=back") == {"bfloat16"}


@pytest.mark.parametrize(("native", "flags"), [(False, []), (True, ["--set=runtime.precision=float32"])])
def test_a_run_that_began_in_float32_stays_so(played_in, native, flags):
    assert played_in(native, *flags) == played_in(True, "--name=later") == {"float32"}
    assert played_in(True, "--name=asked", "--set=runtime.precision=bfloat16") == {"bfloat16"}


def test_a_run_from_before_the_choice_stays_in_float32(played_in, tmp_path):
    played_in(False)
    for path in (tmp_path / "runs").rglob("manifest.json"):
        manifest = json.loads(path.read_text())
        del manifest["runtime"]["runtime.cpu_bfloat16"]
        path.write_text(json.dumps(manifest))
    assert played_in(True, "--name=later") == {"float32"}


def test_tiny_and_runs_without_an_adapter_stay_in_float32(played_in):
    assert played_in(True, "--set=sft.lora_rank=0") == {"float32"}
    assert not Choices("RSA", "tiny", "cpu").resolve()[0].runtime.cpu_bfloat16


@pytest.mark.parametrize("mode", [[], ["--online"]])
def test_all_weights_reach_the_next_stage_unrounded(backbone, cli, quick, mode):
    flags = ["--algo=ppo", "--set=sft.lora_rank=0", "--set=runtime.precision=bfloat16", "--set=train.learning_rate=0"]
    folder = Path(cli("train", backbone("llama3").base.location, "WordTaboo", *quick, *flags, *mode).strip())
    assert distance(folder, folder.with_name("sft")) == 0
