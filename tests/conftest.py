import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # no test needs the Hub
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ.setdefault("GPUS_FOR_TESTS", os.environ.get("CUDA_VISIBLE_DEVICES", "all"))  # only test_gpu.py sees them
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import functools
import gc
import json
import signal

import pytest

from foresight.cli.main import main
from foresight.runtime.library_call import COLLECT_AFTER
from tests.hub_server import TOKEN, Hub
from tests.runs import quick_flags
from tests.servers import running

gc.set_threshold(COLLECT_AFTER)
# A shell's background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Letting a model go collects garbage. Unless they are set aside, that walks all the libraries' objects too."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """family -> a Policy: a tiny random model with the family's real chat template and a non-zero adapter."""
    from tests.backbones import make_backbone

    return functools.cache(lambda family: make_backbone(family, tmp_path_factory.mktemp("backbone")))


@pytest.fixture
def onednn(monkeypatch):
    """Even tiny layers go through oneDNN, on any processor."""
    monkeypatch.setattr("foresight.models.lora.SMALLEST_FOR_ONEDNN", 0)
    monkeypatch.setattr("foresight.models.lora.ONEDNN_IS_FASTER", True)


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
    return quick_flags(tmp_path / "runs")


@pytest.fixture
def hub_server():
    """The server behind `hub`. A module may give another."""
    return Hub()


@pytest.fixture
def hub(hub_server, monkeypatch, tmp_path):
    """A stand-in for the Hugging Face Hub, to which the user `ada` is logged in."""
    with running(hub_server) as hub:
        for name, value in {
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr("foresight.hub.upload._WAITS", (0, 0))
        yield hub
