"""A run says what it is: later commands read its settings and its checkpoints' lineage, and lose none of its work."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from foresight.cli.main import main
from foresight.records.lineage import lineage_of
from foresight.training.loop import MetricsLog
from foresight.workflow import placement
from tests.runs import distance, metrics, quick_flags, results

IPD = ["tiny", "IPD"]
TYPED_ONCE = ["--set=chat.legal_only=true", "--set=sft.epochs=2", "--set=train.learning_rate=0.01"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("original")
    assert main(["train", *IPD, *quick_flags(out), *TYPED_ONCE, "--set=eval.partner=always-defect"]) == 0
    return out


@pytest.fixture
def run(original, tmp_path, monkeypatch):
    """A copy of a run with FoPO trained, in the default --out, so that a command needs no flag at all."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, tmp_path / "runs") / "tiny" / "ipd"


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def states(cli, *command):
    return {stage["stage"]: stage["state"] for stage in json.loads(cli(*command, "--dry-run", "--json"))}


def gains(rows, checkpoint):
    return [row["mean"] for row in rows if (row["checkpoint"], row["metric"]) == (checkpoint, "gain_over_sft")]


def test_a_bare_command_goes_on_with_the_runs_settings(run, cli):
    rows = json.loads(cli("eval", *IPD, "--json"))
    assert {row["mean"] for row in rows if row["metric"] == "invalid"} == {0}
    assert manifest(run / "eval/fopo")["settings"]["chat.legal_only"] is True
    assert states(cli, "train", *IPD, "--algo=ppo")["sft"] == "done"
    cli("train", *IPD, "--algo=ppo")
    assert (
        manifest(run / "ppo/iteration-1")["inputs"]["trainset"]
        == manifest(run / "fopo/iteration-1")["inputs"]["trainset"]
    )


def test_a_named_experiment_differs_only_by_what_was_typed_and_keeps_that_to_itself(run, cli):
    cli("train", *IPD, "--name=bold", "--set=foresight.eta=0.9")
    assert json.loads(cli("diff", run / "fopo", run / "bold", "--json"))["settings"] == [
        {"setting": "foresight.eta", "A": 0.3, "B": 0.9}
    ]
    for name in ([], ["--name=bold"]):
        assert set(states(cli, "train", *IPD, *name).values()) == {"done"}
    cli("train", *IPD, "--name=plain")
    assert distance(run / "plain", run / "fopo") == 0


def test_a_run_keeps_its_preset_when_the_shipped_one_changes(run, cli, monkeypatch):
    monkeypatch.setattr("foresight.resolve.choices.preset_layers", lambda *_: [("newer", {"sft.lora_rank": 4})])
    for flags in ([], ["--preset=smoke"]):
        assert set(states(cli, "train", *IPD, *flags).values()) == {"done"}


def test_a_checkpoint_is_played_as_it_was_trained(run, cli):
    cli("train", *IPD, "--name=free", "--set=chat.legal_only=false")
    rows = json.loads(cli("eval", *IPD, "--json"))
    played = {name: manifest(run / "eval" / name)["settings"]["chat.legal_only"] for name in ("fopo", "free")}
    assert played == {"fopo": True, "free": False}
    assert gains(rows, "free")  # over an SFT that played free text too


@pytest.mark.slow
def test_a_gain_is_over_the_checkpoints_own_sft(run, cli):
    cli(
        "train",
        *IPD,
        "--name=long",
        "--set=sft.epochs=20",
        "--set=sft.learning_rate=0.02",
        "--set=train.learning_rate=0",
    )
    start = lineage_of(run / "long").start
    assert distance(run / start, run / "long") == 0 < distance(run / "sft", run / "long")
    rows = json.loads(cli("eval", *IPD, "--json", "--set=eval.games=12"))
    assert any(gains(rows, start))
    assert set(gains(rows, "long")) == {0}
    reported = json.loads(cli("report", run, "--json"))
    assert {r["mean"] for r in reported if r["checkpoint"].endswith("long") and "less sft" in r["metric"]} == {0}


def test_the_newest_checkpoint_does_not_depend_on_file_times(run, cli):
    cli("train", *IPD, "--algo=archer")
    for age, name in enumerate(["archer", "fopo", "sft"]):
        for file in (run / name).iterdir():
            os.utime(file, (10**9 + age,) * 2)
    assert json.loads(cli("push", *IPD, "--dry-run", "--json"))["repo"] == "USER/ipd_archer_tiny"


def test_seeds_are_averaged_by_experiment_even_where_training_changed_nothing(run, cli):
    for seed in (1, 2):
        shutil.copytree("runs", f"seed-{seed}")
        cli("train", *IPD, "--name=gpt-4", "--set=train.learning_rate=0", f"--out=seed-{seed}", f"--seed={seed}")
        cli("eval", *IPD, "--checkpoint=gpt-4", f"--out=seed-{seed}")
    rows = json.loads(cli("report", "seed-1", "seed-2", "--over-seeds", "--json"))
    assert {(row["checkpoint"], row["count"]) for row in rows if row["metric"] == "reward"} == {("tiny/ipd/gpt-4", 2)}


def test_the_benchmark_plans_every_trained_checkpoint_and_a_report_keeps_base_models_apart(run, cli):
    flags = ["--preset=smoke", "--set=bench.games=[guess]", "--set=bench.runs=1"]
    cli("eval", "tiny", "GAMABench", *flags)
    assert {path.name for path in run.parent.glob("gamabench/eval/*")} == {"base", "ipd-sft", "ipd-fopo"}
    cli("eval", *IPD, "--checkpoint=base")
    games = {}
    for row in json.loads(cli("report", "runs", "--json")):
        games.setdefault(row["checkpoint"], set()).add(row["game"])
    assert games["tiny/ipd/base"] == {"IPD"}
    assert "IPD" not in games["tiny/gamabench/base"]


def test_a_second_evaluation_goes_by_its_name(run, cli):
    cli("eval", *IPD, "--checkpoint=fopo")
    cli("eval", *IPD, "--checkpoint=fopo", "--name=greedy", "--set=eval.temperature=0")
    names = {row["checkpoint"] for row in json.loads(cli("report", run.resolve(), "--json"))}
    assert names == {"tiny/ipd/fopo", "tiny/ipd/fopo (greedy)"}


def test_a_result_is_not_reused_in_another_precision(run, cli, refused):
    cli("eval", *IPD, "--checkpoint=sft")
    assert "runtime.precision was" in refused("eval", *IPD, "--checkpoint=sft", "--set=runtime.precision=bfloat16")


@pytest.mark.parametrize("file", ["chat_template.jinja", "tokenizer.json"])
def test_an_edited_template_or_tokenizer_is_a_changed_input(backbone, cli, refused, quick, tmp_path, file):
    model = shutil.copytree(backbone("qwen3").base.location, tmp_path / "qwen3")
    cli("sft", model, "IPD", *quick)
    (model / file).write_text((model / file).read_text() + " ")
    assert "tokenizer and chat template` has changed" in refused("sft", model, "IPD", *quick)


@pytest.mark.slow
def test_a_redo_that_was_stopped_resumes(run, cli, monkeypatch):
    write, command = MetricsLog.write, ["train", *IPD, "--redo=sft"]
    before, steps = results(run / "fopo"), []

    def write_and_stop(log, step, *rest):
        write(log, step, *rest)
        steps.append((log.path.parent.name, step))
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(MetricsLog, "write", write_and_stop)
    assert any(main(command) == 0 for _ in range(40))
    assert len(steps) == len(set(steps)) > 4
    assert [path.name for path in (run / "sft").glob(".stale-*")] == [".stale-1"]
    assert results(run / "fopo/.stale-1") == before
    listed = {Path(row["path"]).parent.name for row in json.loads(cli("clean", "--json"))}
    assert listed == {"sft", "episodes", "trainset", "fopo"}


@pytest.mark.parametrize(
    "mistake", ["--set=rsa.objects=5000", "--redo=nothing", "--engine=http://127.0.0.1:1", "--set=tiny.steps=7"]
)
def test_a_refused_redo_has_moved_nothing(run, refused, mistake):
    before = sorted(run.rglob("*"))
    refused("train", *IPD, "--redo=fopo", mistake)
    assert sorted(run.rglob("*")) == before


def test_the_only_copy_of_a_final_adapter_is_not_overwritten(run, refused):
    shutil.rmtree(run / "fopo/iteration-1")
    before = results(run / "fopo")
    for flags in ([], ["--set=foresight.eta=0.9"]):
        assert "its last iteration has been removed" in refused("train", *IPD, *flags)
    assert results(run / "fopo") == before


def test_the_last_weights_are_kept_beside_the_best(run, cli, monkeypatch):
    cli("train", *IPD, "--online", "--name=plain", "--set=online.keep=last")
    worse = iter(range(0, -10, -1))
    monkeypatch.setattr("foresight.stages.online.OnlineStage._validate", lambda *_: next(worse))
    cli("train", *IPD, "--online")
    assert distance(run / "fopo-online", run / "sft") == distance(run / "fopo-online/last", run / "plain") == 0
    assert distance(run / "plain", run / "sft") > 0
    assert gains(
        json.loads(cli("eval", *IPD, "--checkpoint=sft", "--checkpoint=fopo-online/last", "--json")), "fopo-online-last"
    )


@pytest.mark.slow
def test_checking_a_finished_run_takes_time_in_proportion_to_its_length(run, cli, monkeypatch):
    checked, real, counts = [], placement.read_manifest, []
    monkeypatch.setattr(placement, "read_manifest", lambda folder: checked.append(folder) or real(folder))
    for iterations in (2, 6):
        cli("train", *IPD, f"--iterations={iterations}")
        checked.clear()
        cli("train", *IPD)
        counts.append(len(checked))
    assert metrics(run / "fopo")[-1]["iteration"] == 6
    assert counts[1] < 3 * counts[0]


def test_a_study_of_fewer_arms_leaves_the_whole_ones_tables(cli, tmp_path):
    study = Path(__file__).parents[1] / "fixtures/release-0.2"
    folder = shutil.copytree(study / "stored/studies", tmp_path / "studies") / "study"
    tables = {path.name: path.read_bytes() for path in folder.glob("*.*")}
    assert "curves.json" in tables
    rows = json.loads(cli("study", study / "study.yaml", "--arm=sft", f"--out={tmp_path}", "--json"))
    assert {row["arm"] for row in rows} == {"sft"}
    assert {name: (folder / name).read_bytes() for name in tables} == tables
