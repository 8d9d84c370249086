import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # no test needs the Hub
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import functools
import json

import pytest

from foresight.cli.main import main

_QUICK = {
    "tiny.steps": 6, "data.train": 20, "data.validation": 2, "data.test": 4, "data.dialogues": 12,
    "sft.dialogues_per_step": 4, "play.games": 8, "chat.reply_tokens": 8, "train.turns_per_step": 8, "eval.games": 4,
    "eval.cross_games": 2, "eval.exploit_steps": 2, "online.steps": 3, "online.games": 4, "online.validation_games": 2,
    "matrix.rounds": 3, "critic.width": 8,
    "taboo.tie_penalty": 0.5,  # so that even games of gibberish have advantages
}  # fmt: skip


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """family -> a Policy: a tiny random model with the family's real chat template and a non-zero adapter."""
    from tests.backbones import make_backbone

    return functools.cache(lambda family: make_backbone(family, tmp_path_factory.mktemp("backbone")))


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and returns its standard output."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert code == 0, output.err
        return output.out

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must exit 2, and returns its message."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        return capsys.readouterr().err

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(records, name="input.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture
def quick(tmp_path):
    """Flags for the least work that still takes every stage through several steps."""
    return ["--preset=smoke", f"--out={tmp_path / 'runs'}", *(f"--set={key}={value}" for key, value in _QUICK.items())]
