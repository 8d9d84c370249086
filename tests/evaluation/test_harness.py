"""lm-evaluation-harness, on a task of local questions."""

import json
import sys
from random import Random

import pytest
from lm_eval.__main__ import cli_evaluate

from foresight.evaluation.harness import task_names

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
