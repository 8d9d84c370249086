"""A user's code and files are inputs of a stage."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest

from foresight import api
from foresight.api import Experiment, UserError
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET
from foresight.runtime.code_digest import code_digest, is_users
from foresight.runtime.library_call import library_call
from foresight.runtime.plugins import load_object
from foresight.stages.common.inputs import named_files
from tests.api.helpers import EXAMPLES, SETTINGS, edit, flags_for, manifest, notebook
from tests.runs import ROOT, lines

GAME = """
    from pathlib import Path

    from foresight.api import Game, Section, random_legal
    from prizes import PRIZE

    class WordsSettings(Section):
        words: Path = Path("words.txt")
        bonus: dict[str, float] = {}

    class Words(Game):
        name, roles, section, Settings = "Words", ("solo",), "words", WordsSettings
        scripts, reward_range = {"random": random_legal}, (0.0, 9.0)

        def __init__(self, data, settings, seed):
            super().__init__(data, settings, seed)
            self.show("solo", "Say a word.")

        def legal(self, role, pieces):
            return [] if pieces else self.settings.words.read_text().split()

        def resolve(self, role, text):
            from scoring import worth
            self.finish("said", {role: PRIZE * worth(text) + self.settings.bonus.get(text, 0)})

        @classmethod
        def measures(cls, episode, role):
            return {"letters": 20 + len(episode.turns[0].text) + episode.seed % 3}
"""


@pytest.fixture
def guess(write, tmp_path):
    """The arguments of a run on a game that has a file of words, and imports two files, one of them late."""
    write("game/guess.py", GAME)
    write("game/prizes.py", "PRIZE = 1.0")
    write("game/scoring.py", "def worth(text): return len(text) / 4")
    write("words.txt", "red blue")
    return ["tiny", "game/guess.py:Words", *flags_for(tmp_path / "runs")]


def restart_python():
    for name in [name for name in sys.modules if name in ("prizes", "scoring") or "foresight_plugin_guess" in name]:
        del sys.modules[name]


def states(cli, *command):
    return {stage["state"] for stage in json.loads(cli(*command, "--dry-run", "--json"))}


def test_an_edit_to_a_game_or_to_anything_that_it_reads_is_noticed(guess, cli, refused, tmp_path):
    api.play(guess[1], "random")  # so the file is loaded in one call, and its late import runs in the next too
    del sys.modules["scoring"]
    cli("train", *guess, "--algo=ppo")
    assert states(cli, "train", *guess, "--algo=ppo") == {"done"}
    edits = {
        "game/guess.py": ('"said"', '"told"'),
        "game/prizes.py": ("1.0", "2.0"),
        "game/scoring.py": ("4", "5"),
        "words.txt": ("red", "tan"),
    }
    for name, (old, new) in edits.items():
        restart_python()
        edit(tmp_path / name, old, new)
        assert "was made with other settings or inputs" in refused("train", *guess, "--algo=ppo"), name
        restart_python()
        edit(tmp_path / name, new, old)
        assert states(cli, "train", *guess, "--algo=ppo") == {"done"}, name


def test_a_measure_that_is_no_rate_has_an_interval_around_its_mean(guess, cli):
    rows = [row for row in json.loads(cli("eval", *guess, "--json")) if row["metric"] == "letters"]
    assert rows
    assert all(1 < row["low"] < row["mean"] < row["high"] for row in rows)


def test_a_dict_setting_takes_a_new_key_and_that_is_noticed(guess, cli, refused):
    def bonus(*assignments):
        return Choices(guess[1], preset=NO_PRESET, assignments=assignments).resolve()[0].words.bonus

    assert bonus("words.bonus={red: 1}", "words.bonus.Sky Blue=2") == {"red": 1, "Sky Blue": 2}
    assert bonus("words.bonus.red=1", "words.bonus={blue: 2}") == {"blue": 2}
    folder = Path(cli("episodes", *guess, "--set=words.bonus.red=1").strip())
    assert manifest(folder)["settings"]["words.bonus"] == {"red": 1}
    # No game says "green", so only the setting itself can tell.
    message = refused("episodes", *guess, "--set=words.bonus.red=1", "--set=words.bonus.green=2")
    assert 'words.bonus was {"red": 1.0} and is now {"red": 1.0, "green": 2.0}' in message


def test_a_first_key_in_a_dict_that_the_last_release_left_out_is_noticed(guess, cli, refused):
    folder = Path(cli("episodes", *guess).strip())
    stored = manifest(folder)
    del stored["settings"]["words.bonus"], stored["earlier_settings"]["words.bonus"]
    (folder / "manifest.json").write_text(json.dumps(stored))
    assert states(cli, "episodes", *guess) == {"done"}
    assert "words.bonus was {}" in refused("episodes", *guess, "--set=words.bonus.green=2")


def test_a_hook_with_a_wrong_signature_is_refused_before_any_work(guess, refused, tmp_path):
    before = dict(api.GAMES)
    edit(tmp_path / "game/guess.py", "measures(cls, episode, role)", "measures(cls, episode)")
    assert "def measures(cls, episode, role)" in refused("train", *guess)
    assert not (tmp_path / "runs").exists()
    assert before == api.GAMES
    assert "Unknown task 'Words'" in refused("data", "Words", *guess[2:])
    edit(tmp_path / "game/guess.py", "measures(cls, episode)", "measures(cls, episode, role)")
    assert api.play(guess[1], "random")[0].outcome == "said"


def test_check_passes_a_sound_game_and_names_a_forfeit_that_pays(write, cli, capsys):
    assert cli("check", f"{EXAMPLES}/nim.py:Nim", "--games=10").startswith("Nim: no fault in")
    quitter = "    def forfeit(self, role): self.finish('forfeit', {r: 1 if r == role else -1 for r in self.roles})"
    write("quitter.py", (EXAMPLES / "nim.py").read_text() + quitter)
    assert api.run("check", "quitter.py:Nim", "--json") == 2
    printed = capsys.readouterr()
    (report,) = json.loads(printed.out)
    assert any("forfeit" in fault["kind"] for fault in report["faults"])
    assert "error: Nim has" in printed.err


def test_a_run_of_the_last_release_on_a_users_game_is_still_done(tmp_path, cli, capsys):
    release = ROOT / "tests/api/release-0.1"
    runs = shutil.copytree(release / "stored", tmp_path / "runs")
    command = ["tiny", f"{EXAMPLES}/nim.py:Nim", f"--config={release / 'settings.yaml'}", f"--out={runs}"]
    assert manifest(runs / "tiny/nim/ppo")["versions"]["foresight-optim"].startswith("0.1.")
    assert states(cli, "train", *command, "--algo=ppo") == states(cli, "eval", *command) == {"done"}
    before = {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}
    assert api.run("train", *command, "--algo=ppo") == 0
    assert "no edit can be noticed" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}
    assert (
        lines(Path(cli("train", *command, "--algo=ppo", "--iterations=2").strip(), "metrics.jsonl"))[-1]["iteration"]
        == 2
    )


def test_a_notebooks_game_is_found_done_until_its_cell_changes(tmp_path):
    def episodes(cells):
        return Experiment("tiny", notebook(cells)["Nim"], "smoke", tmp_path, SETTINGS).episodes()

    cells = (EXAMPLES / "nim.py").read_text()
    assert episodes(cells) == episodes(f"# Run again, further down.\nstones = 3\n\n{cells}")
    with pytest.raises(UserError, match="`game source of Nim` has changed"):
        episodes(cells.replace("% 4", "% 3"))  # a script that SFT does not imitate


@pytest.mark.parametrize(
    "cells",
    [
        "def code(x): return x * ONE",
        "COST = ONE\ndef code(x): return [COST for _ in x]",
        "COSTS = {'a': [ONE]}\ndef code(x): return COSTS[x]",
        "def code(x): return x in {'a', 'b', ONE}",
        "def helper(x): return helper(ONE)\ndef code(x): return helper(x)",
        "import functools\n@functools.cache\ndef code(x): return ONE",
        "import functools\ncode = functools.partial(max, key={'a': ONE})",
        "import numpy\nCOSTS = numpy.array([ONE])\ndef code(x): return COSTS",
        "import re\nWORD = re.compile('aONE')\ndef code(x): return WORD",
        "def code(x, *, cost=ONE): return cost",
        "def make(costs):\n def code(x): return costs, unset\n return code\n unset = 0\ncode = make([ONE])",
        "class Cost:\n def __call__(self, x): return ONE\ncode = Cost()",
        "class Cost:\n def __init__(self, c): self.c = c\n def of(self, x): return self.c\ncode = Cost([ONE]).of",
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass Cost:\n c: int\ncode = Cost(ONE)",
        "class Base:\n @classmethod\n def of(cls): return ONE\nclass code(Base): pass",
        "import functools\nclass code:\n @functools.cached_property\n def cost(self): return ONE",
        "from foresight.api import Rsa\nclass code(Rsa):\n scripts = {'a': lambda game, role, rng: ONE}",
        "from foresight.api import Rsa\nclass Mine(Rsa): pass\ncode = type('X', (Mine,), {'decay': ONE})",
    ],
)
def test_code_without_a_file_counts_by_what_it_does(cells):
    first, again, other = (code_digest(notebook(cells.replace("ONE", value))["code"]) for value in "112")
    assert first == again != other


def test_closures_of_one_file_differ_by_their_code_and_their_values():
    def make(costs):
        return lambda x: costs[x]

    functions = [make({"a": 1}), make({"a": 2}), lambda x: x + 1, lambda x: x - 1]
    assert len(set(map(code_digest, functions))) == 4
    assert code_digest(make({"a": 1})) == code_digest(functions[0])


def test_a_callbacks_lists_are_its_memory_and_its_numbers_count():
    def make(seen, patience):
        return code_digest(lambda step: seen.append(patience), has_memory=True)

    assert make([], 1) == make([5], 1) != make([], 2)


@pytest.mark.parametrize(
    "cells", ["import tools.costs\ndef code(): return tools.costs.COST", "def code():\n from tools import costs"]
)
def test_a_notebook_counts_the_files_that_it_uses(write, tmp_path, monkeypatch, cells):
    monkeypatch.syspath_prepend(tmp_path)
    write("tools/__init__.py", "")
    digests = []
    for cost in (1, 1, 2):
        write("tools/costs.py", f"COST = {cost}")
        digests.append(code_digest(notebook(cells)["code"]))
        sys.modules.pop("tools.costs", None)
    assert digests[0] == digests[1] != digests[2]


def test_an_installed_package_counts_but_not_the_libraries_that_it_uses(write, monkeypatch):
    monkeypatch.syspath_prepend(write("site-packages/library.py", "A = 1").parent)
    write("site-packages/mine/__init__.py", "import library\ndef code():\n from .inner import deep")
    write("site-packages/mine/inner/deep.py", "B = 1")
    code = importlib.import_module("mine").code
    before = code_digest(code)
    write("site-packages/library.py", "A = 2")
    assert code_digest(code) == before
    write("site-packages/mine/inner/deep.py", "B = 2")
    assert code_digest(code) != before


def test_old_code_in_memory_never_gets_the_digest_of_the_new_file(write):
    write("costs.py", "COST = 1")
    write("shaper.py", "from costs import COST\ndef shape(): return COST")
    with library_call():
        old = load_object("shaper:shape")
        before = code_digest(old)
        write("costs.py", "COST = 2")
        with pytest.raises(UserError, match=r"costs\.py was edited after Python imported it"):
            code_digest(old)
        importlib.reload(sys.modules["costs"])
        with pytest.raises(UserError, match=r"shaper\.py still uses the earlier costs"):
            code_digest(old)
        new = importlib.reload(sys.modules["shaper"]).shape
        assert len({before, code_digest(old), code_digest(new)}) == 3


def test_a_class_is_the_users_however_it_was_made():
    assert not any(map(is_users, api.GAMES.values()))
    assert is_users(type("Made", (load_object(f"{EXAMPLES}/nim.py:Nim"),), {}))
    assert is_users(type("Made", (api.Rsa,), {"name": "Made"}))


def test_a_folder_counts_by_the_names_and_contents_of_its_visible_files(write, tmp_path):
    def digest():
        return named_files({"folders": [tmp_path / "boards"]}, "mine")["mine.folders.1"]

    board = write("boards/easy/a.txt", "1")
    digests = [digest()]
    write("boards/.git/index", "2")
    assert digest() == digests[0]
    board.write_text("3")
    digests.append(digest())
    board.rename(board.with_name("b.txt"))
    assert len({*digests, digest()}) == 3
