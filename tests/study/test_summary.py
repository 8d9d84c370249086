"""From cells' figures to rows and tables."""

import shutil
import subprocess

import pytest
from matplotlib.figure import Figure
from scipy import stats

from foresight.evaluation.study_tables import FORMATS, as_document, tables
from foresight.study.summary import CellResult, summarise


def cells(by_arm, goal="higher", model="m", task="RSA", evaluation="RSA"):
    """A value of None is a seed that has failed."""

    def cell(arm, seed, mean):
        figure = {"evaluation": evaluation, "metric": "reward", "mean": mean, "low": -9, "high": 9, "goal": goal}
        axes = {"model": model, "task": task, "arm": arm, "seed": seed}
        return CellResult(axes, "failed" if mean is None else "done", [evaluation], [figure] * (mean is not None))

    return [cell(arm, seed, mean) for arm, means in by_arm.items() for seed, mean in enumerate(means)]


def best(*arguments, **options):
    return [row["arm"] for row in summarise(cells(*arguments, **options)) if row["best"]]


def test_an_arm_is_the_best_only_if_it_leads_each_other_by_a_paired_test():
    steady, noisy, low = [1.1, 5.11, 9.1], [3, 2, 10], [1, 5, 9]
    assert stats.ttest_rel(steady, low).pvalue < 0.05 < stats.ttest_rel(steady, noisy).pvalue
    assert best({"a": low, "b": steady}) == ["b"]
    assert best({"a": low, "b": steady}, goal="lower") == ["a"]
    assert best({"a": low, "b": steady}, goal="") == []
    assert best({"a": low, "b": steady, "c": noisy}) == []
    assert best({"a": low, "b": steady, "c": [0, 0, None]}) == []
    assert best({"a": [0], "b": [1]}) == best({"a": low}) == best({"a": low, "b": low}) == []


def test_no_mean_leaves_out_a_failed_seed():
    rows = summarise(cells({"ppo": [1, 2, 3], "fopo": [9, None, 9], "grpo": [2, 3, 5]}), ["ppo"])
    assert {(row["arm"], row["metric"]): row["mean"] for row in rows} == {
        ("ppo", "reward"): 2,
        ("fopo", "reward"): None,
        ("grpo", "reward"): pytest.approx(10 / 3),
        ("grpo", "reward_minus_ppo"): pytest.approx(4 / 3),
    }
    assert all("failed" in FORMATS[kind](rows) for kind in FORMATS)
    assert [row["state"] for row in summarise(cells({"ppo": [None]}))] == ["failed"]


def test_tables_have_tasks_across_and_for_a_benchmark_down_the_side(tmp_path):
    arms, found = {"a_b": [1, 1.1], "c&d": [3, 3.1]}, []
    for model in ("m_1", "m%2"):
        for task in ("RSA", "IPD"):
            both = zip(*(cells(arms, "higher", model, task, on) for on in ("RSA", "GAMABench")), strict=True)
            found += [CellResult(a.axes, "done", ["RSA", "GAMABench"], [*a.figures, *b.figures]) for a, b in both]
    rows = summarise(found)
    on_rsa, on_bench = tables(rows)
    assert (on_rsa.columns, [*on_rsa.groups]) == (["RSA: reward", "IPD: reward"], ["m_1", "m%2"])
    assert (on_bench.columns, [*on_bench.groups][:2]) == (["reward"], ["m_1, trained on RSA", "m_1, trained on IPD"])
    assert r"c\&d & \textbf{3.0 $\pm$ 0.6}" in FORMATS["latex"](rows)
    if shutil.which("pdflatex"):
        Figure().savefig(tmp_path / "results.pdf")
        (tmp_path / "preview.tex").write_text(as_document(rows))
        subprocess.run(["pdflatex", "-halt-on-error", "preview.tex"], cwd=tmp_path, check=True, capture_output=True)
