"""What a command refuses before it works, and the odd input that it reads all the same."""

import errno
import importlib.util
import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from foresight.web.viewer import INDEX
from tests.runs import ROOT, lines
from tests.servers import call, started_by

STORED = ROOT / "tests" / "fixtures" / "format-1" / "stored"


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("data WordTaboo", "--seat=attacker=scripted"),
        ("sft tiny RSA", "--seat=speaker=literal"),
        ("serve tiny RSA", "--seat=speaker=literal"),
        ("doctor", "--seat=speaker=literal"),
        ("play tiny RSA --web", "--role=speaker"),
        ("play tiny RSA --web", "--games=2"),
        ("play tiny RSA", "--port=0"),
        ("push tiny RSA --checkpoint=data --dry-run", "--merged"),
        ("report . --json", "--format=csv"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(refused, tmp_path, command, flag):
    message = refused(*command.split(), flag, f"--out={tmp_path}")
    assert "would ignore" in message
    assert flag.split("=")[0] in message


def test_the_flags_of_a_whole_run_pass(cli, quick):
    assert "data" in cli("data", "RSA", *quick, "--processes=1", "--engine=transformers", "--seed=1", "--dry-run")


@pytest.mark.parametrize("command", ["train tiny RSA", "eval tiny RSA", "study kuhn"])
@pytest.mark.parametrize(("flag", "extra"), [("--tracker=wandb", "wandb"), ("--engine=vllm", "vllm")])
def test_a_dry_run_misses_an_extra(refused, quick, monkeypatch, command, flag, extra):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        "importlib.util.find_spec", lambda name, *rest: None if name == extra else find_spec(name, *rest)
    )
    assert f"the `{extra}` extra" in refused(*command.split(), *quick, flag, "--set=sft.lora_rank=8", "--dry-run")


def study(tmp_path, metrics, **plan):
    plan = {
        "task": "RSA",
        "seeds": 1,
        "arms": {"sft": {}},
        "metrics": dict(zip("abcdefg", metrics, strict=False)),
    } | plan
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(plan))
    return ["study", tmp_path / "study.yaml", "--dry-run"]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"matchup": "selfplay"}, "Did you mean self-play?"),
        ({"matchup": "speaker with literal"}, "Did you mean speaker with rational?"),
        ({"metric": "sucess"}, "Did you mean success?"),
        ({"metric": "exploitability"}, "does not measure"),
        ({"matchup": "any role", "metric": "exploitability"}, "exploit: true"),
        ({"game": "rsa"}, "Did you mean RSA?"),
    ],
)
def test_a_dry_run_refuses_a_metric_that_would_not_be_measured(refused, quick, tmp_path, metric, message):
    assert message in refused(*study(tmp_path, [metric]), *quick)


def test_a_dry_run_passes_the_metrics_that_will_be(cli, quick, tmp_path):
    metrics = [{"metric": "rounds"}, {"metric": "outcome.forfeit"}, {"matchup": "listener with rational"}]
    metrics += [{"matchup": matchup, "metric": "exploitability"} for matchup in ("any role", "speaker with target")]
    assert "to do" in cli(*study(tmp_path, metrics, exploit=True), *quick)


def test_a_path_that_cannot_be_used_is_named(refused, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for out in (tmp_path / "file", tmp_path / "file" / "below", tmp_path / ("long" * 99)):
        assert f"Cannot use {out}" in refused("report", STORED, "--out", out)
    assert "too long" in refused("data", "RSA", "--preset=smoke", "--out", tmp_path / ("long" * 99))

    def read_only(path, *_, **__):  # the tests may run as root, whom no mode stops
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "write_text", read_only)
    assert "Permission denied" in refused("report", STORED, "--out", tmp_path)


def other_tables(index):
    with closing(sqlite3.connect(index)) as database:
        database.executescript("DROP TABLE files; CREATE TABLE files (other);")


@pytest.mark.parametrize(
    "damage",
    [
        lambda index: index.write_bytes(b"not a database" * 99),
        lambda index: index.write_bytes(index.read_bytes()[:5000]),
        lambda index: index.write_bytes(index.read_bytes()[:4096].ljust(index.stat().st_size, b"\xff")),
        lambda index: index.unlink() or index.mkdir(),
        other_tables,
    ],
    ids=["garbage", "cut", "pages", "folder", "tables"],
)
def test_a_damaged_index_is_rebuilt(tmp_path, caplog, damage):
    runs = shutil.copytree(STORED / "tiny" / "ipd" / "episodes", tmp_path / "ipd" / "episodes").parent

    def games():
        with started_by("view", runs) as server:
            return call(server, "/api/games?run=ipd")[1]

    before = games()
    damage(runs / INDEX)
    assert games() == before
    assert before["total"] == 4
    assert "is rebuilt" in caplog.text


def judged_as_stored(cli, task, file, *flags):
    verdicts = [json.loads(line) for line in cli("judge", task, file, *flags).splitlines()]
    return [(v["outcome"], sum(v["rewards"].values())) for v in verdicts] == [
        (episode["outcome"], sum(payoff["reward"] for payoff in episode["payoffs"])) for episode in lines(file)
    ]


def test_an_episode_is_judged_under_the_settings_that_it_was_played_with(cli, quick, jsonl, tmp_path, caplog):
    history = [{"role": role, "content": "Hello."} for role in ("attacker", "defender") * 3]
    imported = jsonl([{"target_word": "null", "max_turns": 3, "history": history}])
    file = Path(cli("data", "WordTaboo", *quick, f"--set=data.files={imported}").strip(), "sft.jsonl")
    assert {len(episode["turns"]) for episode in lines(file) if episode["outcome"] == "tie"} == {4, 6}
    assert judged_as_stored(cli, "WordTaboo", file)
    assert judged_as_stored(cli, "IPD", STORED / "tiny/ipd/episodes/episodes.jsonl")
    assert "judged otherwise" not in caplog.text

    moved = shutil.copy(file, tmp_path)
    (tmp_path / "manifest.json").write_text('{"of": "another tool"}')
    assert "ongoing" not in cli("judge", "WordTaboo", moved)
    assert "judged otherwise than they were stored" in caplog.text  # for their tie_penalty is not in the rules
    assert judged_as_stored(cli, "WordTaboo", moved, "--set=taboo.tie_penalty=0.5")
    assert "ongoing" in cli("judge", "WordTaboo", file, "--set=taboo.max_turns=5")


def test_a_teacher_in_another_letter_case_is_the_same(cli, quick):
    assert cli("data", "RSA", *quick, "--set=data.teacher=Literal") == cli(
        "data", "RSA", *quick, "--set=data.teacher=literal"
    )


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "2 and 3?", "completion": "6", "label": False},
        {"target_word": "null", "history": [{"role": "attacker", "content": "Hello."}]},
    ],
)
def test_files_of_which_nothing_is_left_are_refused(refused, quick, jsonl, row):
    message = refused("data", "WordTaboo", *quick, f"--set=data.files={jsonl([row])}")
    assert "nothing in data.files is left to imitate" in message


@pytest.mark.parametrize("pairs", [[], ["--set=rsa.pair_count=null"], ["--set=rsa.pair_count=1e12"]])
def test_a_vast_board_is_refused(refused, quick, pairs):
    assert "features" in refused("data", "RSA", *quick, "--set=rsa.features=1e12", *pairs)


def test_word_pairs_take_linear_time(cli, quick, tmp_path):
    def seconds(count):
        words = ["".join(chr(ord("a") + int(digit)) for digit in f"{n:05}") for n in range(count)]
        (tmp_path / f"{count}.csv").write_text("".join(f"x{word},y{word}\n" for word in words))
        began = time.process_time()
        cli("data", "RSA", *quick, f"--set=rsa.pairs={tmp_path / f'{count}.csv'}", "--set=rsa.pair_count=null")
        return time.process_time() - began

    few = seconds(300)
    assert seconds(3000) < 20 * few + 0.5  # in quadratic time it would take 100 times as long
