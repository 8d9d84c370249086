"""A stage never silently gives a wrong result: after more training, damage, divergence or a failing endpoint."""

import itertools
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from foresight.cli.main import main
from tests.chat_server import chat_server
from tests.runs import distance, metrics, quick_flags
from tests.servers import call, started_by


def arguments(out):
    return ["tiny", "IPD", *quick_flags(out), "--set=chat.legal_only=true", "--set=play.scripted_share=0"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    assert main(["train", *arguments(out)]) == 0
    return out


@pytest.fixture
def run(trained, tmp_path):
    """The folder of a run with one iteration of FoPO, and the arguments that it was made with."""
    out = shutil.copytree(trained, tmp_path / "runs")
    return out / "tiny" / "ipd", arguments(out)


def shown_names(folder):
    with started_by("view", folder) as server:
        results = call(server, "/api/results?run=ipd")[1]["results"]
    return {result[key] for result in results for key in ("checkpoint", "other") if key in result}


@pytest.mark.slow
def test_more_iterations_stay_and_are_evaluated_anew(run, cli):
    folder, flags = run
    cli("eval", *flags, "--exploit")
    cli("eval", *flags, "--checkpoint=fopo", "--name=mine")
    assert shown_names(folder) == {"sft", "fopo", "mine"}
    cli("train", *flags, "--iterations=2")
    cli("train", *flags)
    assert (
        distance(folder / "fopo", folder / "fopo/iteration-2")
        == 0
        < distance(folder / "fopo", folder / "fopo/iteration-1")
    )

    def reported():
        return {row["checkpoint"] for row in json.loads(cli("report", folder, "--json"))}

    assert reported() == {"tiny/ipd/sft", "tiny/ipd/fopo (stale)", "tiny/ipd/fopo (stale) (mine)"}
    assert shown_names(folder) == {"sft", "fopo (stale)", "mine (stale)"}
    shutil.rmtree(folder / "eval" / "mine")
    cli("eval", *flags, "--exploit")
    assert reported() == {"tiny/ipd/sft", "tiny/ipd/fopo"}
    assert shown_names(folder) == {"sft", "fopo"}
    assert {path.parent.relative_to(folder).as_posix() for path in folder.rglob(".stale-*")} == {
        "eval/fopo", "cross-play/fopo/fopo", "cross-play/fopo/sft", "exploit/fopo", "exploit/fopo/exploiter",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("episodes/episodes.jsonl", ["episodes"]),
        ("episodes/episodes.jsonl", ["train", "--algo=ppo"]),
        ("sft/adapter_model.safetensors", ["train", "--algo=ppo"]),
        ("fopo/adapter_model.safetensors", ["eval"]),
    ],
)
def test_a_shortened_output_is_named(run, refused, file, command):
    folder, flags = run
    content = (folder / file).read_bytes()
    (folder / file).write_bytes(content[: content.index(b"\n") + 1] if file.endswith("jsonl") else content[:-99])
    assert str(folder / file) in refused(*command, *flags)


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        (["sft"], "sft.learning_rate"),
        (["train"], "train.learning_rate"),
        (["train", "--set=train.turns_per_step=9999"], "train.learning_rate"),
        (["train", "--online"], "train.learning_rate"),
    ],
    ids=["sft", "offline", "in its only step", "online"],
)
def test_a_diverged_run_stops_and_says_so(run, refused, command, setting):
    folder, flags = run
    message = refused(command[0], *flags, *command[1:], "--name=wild", f"--set={setting}=1e30")
    assert "diverged at step 1" in message
    assert f"Lower {setting}" in message
    assert not list((folder / "wild").rglob("*.safetensors"))


def test_sft_skips_a_step_that_is_not_finite_but_not_three(run, cli, refused, monkeypatch, caplog):
    from foresight.training.sft import SftPlan

    add_gradient, spoilt = SftPlan.add_gradient, iter([1, 0, 0, 1, 1, 1])

    def spoiling(plan, scorer, picks, backward):
        factor = float("nan") if next(spoilt) else 1.0
        return add_gradient(plan, scorer, picks, lambda loss: backward(factor * loss))

    monkeypatch.setattr(SftPlan, "add_gradient", spoiling)
    flags = run[1]
    assert len(metrics(cli("sft", *flags, "--name=once"))) == 3
    assert "not finite, so the weights are left" in caplog.text
    assert "3 gradients in a row" in refused("sft", *flags, "--name=always")


def test_weights_that_give_no_finite_log_probs_are_not_saved(run, refused, monkeypatch):
    monkeypatch.setattr("foresight.training.loop._MOST_GROWTH", float("inf"))
    flags = ["--name=wild", "--set=train.learning_rate=1e30", "--set=train.turns_per_step=9999"]
    assert "log-probs are no longer finite" in refused("train", *run[1], *flags)


@pytest.mark.parametrize("command", [["episodes"], ["train", "--online"], ["eval", "--checkpoint=sft"]])
@pytest.mark.slow
def test_a_stage_buys_each_reply_once_however_it_is_stopped(run, cli, refused, command):
    folder, flags = run
    calls, bought, out_of_credit = itertools.count(), Counter(), range(0)

    def answer(request, _):
        if next(calls) in out_of_credit:
            return {"error": {"message": "No credit."}}
        bought[json.dumps(request)] += 1
        return "defect" if "defect" in request["messages"][-1]["content"][-40:] else "cooperate"

    with chat_server(answer) as url:
        flags = [*command, *flags, f"--seat=second=openai:m@{url}", "--set=endpoint.retries=0"]
        cli(*flags, "--name=calm")
        undisturbed = bought.copy()
        calls, out_of_credit = itertools.count(), range(undisturbed.total() - 3, 9999)
        bought.clear()
        assert "No credit." in refused(*flags, "--name=rough")
        out_of_credit = range(0)
        cli(*flags, "--name=rough")
    assert bought == undisturbed
    (manifest,) = folder.rglob("rough/manifest.json")
    assert json.loads(manifest.read_text())["endpoint"]["requests"] == bought.total()


def test_a_follower_keeps_its_replies_outside_its_scratch_folder(tmp_path, monkeypatch):
    from foresight.runtime.paid_replies import PaidReply, current_journal, usage_by_player
    from foresight.workflow import runner
    from foresight.workflow.stage import Stage

    class Buying(Stage):
        def make(self, folder, work):
            assert work != self.work
            if not current_journal().get("request"):
                current_journal().add("request", PaidReply("p", "Hello."))

    stage, called = Buying(tmp_path, {}, {}), iter([tmp_path, tmp_path, None])
    monkeypatch.setattr(runner, "_call_in", lambda _: next(called))
    runner._follow([stage])
    assert usage_by_player(stage.work)["p"]["requests"] == 1


def test_names_in_another_letter_case_are_read(run, cli):
    folder, flags = run
    spelt = ["--set=runtime.device=CPU", "--engine=Transformers", "--preset=Smoke", "--checkpoint=sft"]
    rows = json.loads(cli("eval", *flags, *spelt, "--set=eval.partner=Tit-For-Tat", "--json"))
    assert {row["matchup"] for row in rows} == {"self-play", "vs sft", "vs tit-for-tat"}
    rows = json.loads(cli("eval", *flags, *spelt, "--set=eval.partner=Scripted", "--name=all", "--json"))
    assert {row["matchup"] for row in rows} >= {"vs tit-for-tat", "vs always-defect"}
    scripts = ["--set=play.scripts=[Always-Defect]", "--set=play.scripted_share=1", "--name=scripts"]
    assert "Always-Defect" in Path(cli("episodes", *flags, *scripts).strip(), "episodes.jsonl").read_text()
    cli("episodes", *flags, "--seat=second=ALWAYS-DEFECT", "--name=seated")
    game = json.loads((folder / "seated" / "episodes.jsonl").read_text().splitlines()[0])
    assert {turn["text"] for turn in game["turns"] if turn["role"] == "second"} == {"defect"}
