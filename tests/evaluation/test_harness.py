"""lm-evaluation-harness, on a task of local questions."""

import json
import sys
from random import Random

import pytest
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.instance import Instance

from foresight.evaluation.harness import task_names, written_answers
from foresight.models.reasoning import Marks

_TASK = """
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: FOLDER/sums.jsonl}, cache_dir: FOLDER/../cache}
test_split: test
output_type: multiple_choice
doc_to_text: "{{question}}"
doc_to_choice: "{{choices}}"
doc_to_target: answer
metric_list: [{metric: acc}]
"""


@pytest.fixture
def tasks(tmp_path):
    folder, draw = tmp_path / "tasks", Random(0)
    folder.mkdir()
    (folder / "sums.yaml").write_text(_TASK.replace("FOLDER", str(folder)))
    with (folder / "sums.jsonl").open("w") as file:
        for number in range(60):
            choices = [str(choice) for choice in draw.sample(range(10), 4)]
            question = f"What is {choices[number % 4]} plus 0? ({number})"
            print(json.dumps({"question": question, "choices": choices, "answer": number % 4}), file=file)
    return folder


def by_the_harness(base, adapter, tasks, out, monkeypatch):
    """Returns each question's score and their mean, from the harness's own command."""
    arguments = ["--model=hf", f"--model_args=pretrained={base},peft={adapter},dtype=float32,enable_thinking=False"]
    arguments += ["--tasks", str(tasks / "sums.yaml"), "--device=cpu", "--apply_chat_template", "--log_samples"]
    monkeypatch.setattr(sys, "argv", ["lm_eval", *arguments, f"--output_path={out}"])
    cli_evaluate()
    (samples,), (results,) = out.rglob("samples_*.jsonl"), out.rglob("results_*.json")
    scores = [json.loads(line)["acc"] for line in samples.read_text().splitlines()]
    return scores, json.loads(results.read_text())["results"]["sums"]["acc,none"]


@pytest.mark.slow
def test_our_figure_is_the_harnesss_own_and_is_paired_with_sfts(backbone, tasks, cli, quick, tmp_path, monkeypatch):
    base, flags = backbone("qwen3").base.location, [f"--set=harness.tasks_folder={tasks}", quick[1]]
    trained = cli("train", base, "IPD", *quick, "--set=chat.legal_only=true", "--set=train.learning_rate=0.05").strip()
    rows = json.loads(cli("eval", base, "lm-eval:sums", *flags, "--json"))
    ours = {(row["checkpoint"].rpartition("/")[2], row["metric"]): row["mean"] for row in rows}

    scores, mean = by_the_harness(base, trained, tasks, tmp_path / "theirs", monkeypatch)
    stored = json.loads(next((tmp_path / "runs").rglob("ipd-fopo/scores.json")).read_text())
    assert [score[-1] for score in stored] == scores
    assert ours["fopo", "acc"] == mean
    of_base = json.loads(next((tmp_path / "runs").rglob("eval/base/scores.json")).read_text())
    assert of_base != stored  # so the adapter counts
    assert ours["fopo", "acc less sft"] == pytest.approx(mean - ours["sft", "acc"])
    assert "sums: acc less sft" in cli("report", tmp_path / "runs")


def test_spag_names_its_benchmarks():
    assert " ".join(task_names("lm-eval:SPAG, piqa")) == "arc_challenge arc_easy bbh mmlu piqa winogrande"


@pytest.mark.parametrize(
    ("opening", "written", "answer"),
    [
        ("", "<think>\nSo 3?\n\nNo.\n</think>\n\n4\n\nQ: And 5?", "4"),
        ("<think>\n", "So 3?\n\nNo.\n</think>\n\n4\n\nQ: And 5?", "4"),
        ("", "[THINK]So 3?\n\nNo.[/THINK]4", "4"),
        ("<think>\n", "3\n\nmight be it, but", ""),  # cut off, so it never answered
        ("", "4\n\nQ: And 5?", "4"),
    ],
)
def test_a_tasks_stops_and_limit_do_not_cut_reasoning_short(opening, written, answer):
    def write(requests):
        assert [(r.args[1]["until"], r.args[1]["max_gen_toks"]) for r in requests] == [([], 108)]
        return [written]

    question = Instance("generate_until", {}, (f"2 + 2? {opening}", {"until": ["\n\n"], "max_gen_toks": 8}), 0)
    assert written_answers(write, Marks.known(), 100, [question]) == [answer]


@pytest.mark.slow
@pytest.mark.parametrize("thinking", [False, True])
def test_a_written_task_runs_with_thinking_on_and_off(backbone, tasks, cli, quick, monkeypatch, thinking):
    monkeypatch.setattr("foresight.evaluation.harness._THINKING_TOKENS", 8)
    written = _TASK.replace("multiple_choice", "generate_until").replace("metric: acc", "metric: exact_match")
    written = written.replace('doc_to_choice: "{{choices}}"', "generation_kwargs: {until: ['.'], max_gen_toks: 4}")
    (tasks / "sums.yaml").write_text(written.replace("FOLDER", str(tasks)).replace(": answer", ': "{{choices[0]}}"'))
    flags = [f"--set=harness.tasks_folder={tasks}", "--set=harness.limit=4", f"--set=chat.thinking={thinking}"]
    (row,) = json.loads(cli("eval", backbone("qwen3").base.location, "lm-eval:sums", *flags, quick[1], "--json"))
    assert (row["metric"], row["count"]) == ("exact_match", 4)


@pytest.mark.slow
def test_a_study_gives_the_figure_that_eval_does(tasks, cli, quick, tmp_path):
    plan = {"task": "IPD", "evaluations": ["lm-eval:sums"], "seeds": 1, "arms": {"sft": {}}}
    (tmp_path / "mine.yaml").write_text(json.dumps(plan))
    own = f"--set=harness.tasks_folder={tasks}"
    rows = json.loads(cli("study", tmp_path / "mine.yaml", *quick, own, "--jobs=1", "--json"))
    assert [(row["evaluation"], row["metric"]) for row in rows] == [("IPD", "reward"), ("lm-eval:sums", "sums acc")]
    (alone,) = json.loads(
        cli("eval", "tiny", "lm-eval:sums", own, f"--out={tmp_path}/runs/studies/mine/seed-0", "--json")
    )
    assert rows[1]["mean"] == alone["mean"]
