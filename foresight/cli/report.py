"""The `report` command."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from foresight.evaluation.intervals import cell, table
from foresight.evaluation.report import LESS_SFT, collect, over_seeds
from foresight.io import Record, csv_text, write_text

_FILES = {"text": "report.txt", "markdown": "report.md", "csv": "report.csv", "latex": "report.tex"}
_CSV_COLUMNS = ("checkpoint", "domain", "game", "matchup", "metric", "mean", "low", "high", "count")
_HEADLINES = ("success", "induced", "win", "score", "reward", "exploitability")


def report(args: Namespace) -> None:
    """Runs `report`, which compares the finished evaluations under some folders."""
    results = over_seeds(collect(args.runs, by_seed=True)) if args.over_seeds else collect(args.runs)
    if args.out:
        from foresight.evaluation.plots import plot_intervals  # slow to import

        for form, name in _FILES.items():
            write_text(args.out / name, report_text(results, form, args.over_seeds))
        plot_intervals(_by_measure(results), args.out / "report.svg")
    print(json.dumps(results) if args.json else report_text(results, args.format, args.over_seeds).rstrip("\r\n"))


def _by_measure(results: Sequence[Record]) -> dict[str, dict[str, Record]]:
    measures: dict[str, dict[str, Record]] = defaultdict(dict)
    for result in results:
        if result["metric"].removesuffix(LESS_SFT) in _HEADLINES or result["matchup"] == "lm-eval":
            matchup = "" if result["matchup"] in ("table", "lm-eval") else f" {result['matchup']}"
            measures[f"{result['game']}{matchup}: {result['metric']}"][result["checkpoint"]] = result
    return measures


def report_text(results: Sequence[Record], form: str, of_seeds: bool = False) -> str:
    """CSV has every figure. The tables have a line for each headline measure and a column for each checkpoint."""
    if form == "csv":
        return csv_text(_CSV_COLUMNS, results)
    invalid = {(r["checkpoint"], r["game"], r["matchup"]): r["mean"] for r in results if r["metric"] == "invalid"}

    def entry(result: Record) -> str:
        share = invalid.get((result["checkpoint"], result["game"], result["matchup"]))
        text = cell(result, 1 if result["metric"].startswith("score") else 2) + "*" * (result["domain"] == "in")
        return f"{text} ({share:.0%})" if result["metric"] == "score" and share is not None else text

    names = list(dict.fromkeys(result["checkpoint"] for result in results))
    rows = [["measure", *names]]
    for title, cells in _by_measure(results).items():
        rows.append([title, *(entry(cells[name]) if name in cells else "" for name in names)])
    counts = sorted({result["count"] for result in results})
    over = f" over {' or '.join(map(str, counts))} seeds," if of_seeds else ""
    caption = f"Means{over} with 95% intervals. * Trained on this game. In parentheses: the share of invalid replies."
    if any(result["metric"] == "score" for result in results):
        caption += " GAMABench is played with our own prompts."
    style = {"text": "simple", "markdown": "github", "latex": "latex_booktabs"}[form]
    return f"{table(rows, style)}\n\n{'% ' * (form == 'latex')}{caption}\n"
