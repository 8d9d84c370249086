import shutil

import pytest

from foresight.cli.main import main
from tests.runs import quick_flags


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    out = tmp_path_factory.mktemp("web") / "runs"
    for command in (["train"], ["train", "--algo=ppo", "--online"], ["eval"]):
        assert main([*command, "tiny", "WordTaboo", *quick_flags(out)]) == 0
    return out


@pytest.fixture
def runs(_original, tmp_path):
    """A real run of tiny on WordTaboo, offline and online, where the `quick` flags look for it."""
    return shutil.copytree(_original, tmp_path / "runs")
