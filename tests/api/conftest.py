import importlib
import sys
import textwrap

import pytest

from foresight.api import Experiment
from tests.api.helpers import SETTINGS


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One experiment whose SFT the tests share. Each gives its own checkpoints a name."""
    experiment = Experiment("tiny", "IPD", "smoke", tmp_path_factory.mktemp("shared"), SETTINGS)
    experiment.sft()
    return experiment


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a user's file into the current folder, as a user would. Its module is forgotten after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the cache would miss an edit within the same second

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        return path

    yield write
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
