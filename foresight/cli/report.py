"""The `report` command."""

import json
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from tabulate import tabulate

from foresight.evaluation.intervals import cell
from foresight.evaluation.plots import plot_intervals
from foresight.evaluation.report import collect
from foresight.io.files import Record, csv_text, write_text

_FILES = {"text": "report.txt", "markdown": "report.md", "csv": "report.csv", "latex": "report.tex"}
_CSV_COLUMNS = ("checkpoint", "domain", "game", "matchup", "metric", "mean", "low", "high", "count")
_HEADLINES = ("success", "win", "score", "reward", "exploitability")


def report(args: Namespace) -> None:
    """Runs `report`, which compares the finished evaluations under some folders."""
    results = collect(args.runs)
    if args.out:
        for form, name in _FILES.items():
            write_text(args.out / name, _render(results, form))
        plot_intervals(_by_measure(results), args.out / "report.svg")
    print(json.dumps(results) if args.json else _render(results, args.format).rstrip("\r\n"))


def _by_measure(results: Sequence[Record]) -> dict[str, dict[str, Record]]:
    measures: dict[str, dict[str, Record]] = defaultdict(dict)
    for result in results:
        if result["metric"] in _HEADLINES:
            matchup = "" if result["matchup"] == "table" else f" {result['matchup']}"
            measures[f"{result['game']}{matchup}: {result['metric']}"][result["checkpoint"]] = result
    return measures


def _render(results: Sequence[Record], form: str) -> str:
    """CSV has every figure. The tables have a line for each headline measure and a column for each checkpoint."""
    if form == "csv":
        return csv_text(_CSV_COLUMNS, results)
    invalid = {(r["checkpoint"], r["game"], r["matchup"]): r["mean"] for r in results if r["metric"] == "invalid"}

    def entry(result: Record) -> str:
        share = invalid.get((result["checkpoint"], result["game"], result["matchup"]))
        text = cell(result, 1 if result["metric"] == "score" else 2) + "*" * (result["domain"] == "in")
        return f"{text} ({share:.0%})" if result["metric"] == "score" and share is not None else text

    names = list(dict.fromkeys(result["checkpoint"] for result in results))
    rows = [["measure", *names]]
    rows += [
        [title, *(entry(cells[n]) if n in cells else "" for n in names)]
        for title, cells in _by_measure(results).items()
    ]
    caption = "Means with 95% intervals. * Trained on this game. In parentheses: the share of invalid replies."
    if any(result["metric"] == "score" for result in results):
        caption += " GAMABench is played with our own prompts."
    if form == "markdown":
        rows = [[re.sub(r"[\\|*_<&`]|(?<=])\(", r"\\\g<0>", text) for text in row] for row in rows]
    style = {"text": "simple", "markdown": "github", "latex": "latex_booktabs"}[form]
    return f"{tabulate(rows[1:], rows[0], style, disable_numparse=True)}\n\n{'% ' * (form == 'latex')}{caption}\n"
