"""A study's results as papers print them: arms down the side, grouped by model, and tasks or games across."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tabulate import LATEX_ESCAPE_RULES

from foresight.evaluation.harness import LM_EVAL
from foresight.evaluation.intervals import as_markdown, cell, table
from foresight.games.gamabench import GAMABENCH
from foresight.io import Record, csv_text

COST = "cost"  # the `evaluation` of the rows that say what each arm took
_CAPTIONS = {
    "seeds": "Means over {seeds} seeds, with 95% t intervals. Differences are paired by seed. "
    "An arm is marked as the best only if its paired interval against every other arm excludes 0.",
    "one": "One seed, and so an example: the 95% intervals cover only the draw of games.",
}
_PREVIEW = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\newcommand{\fit}[1]{\sbox0{#1}\noindent\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\box0}\else\box0\fi\par\bigskip}
\begin{document}
TABLES
\noindent\includegraphics[width=\linewidth,height=\textheight,keepaspectratio]{results.pdf}
\end{document}
"""


@dataclass(frozen=True)
class Table:
    """Results by group, arm and column, each with its `text`."""

    title: str
    columns: list[str]
    groups: dict[str, dict[str, dict[str, Record]]]


def tables(results: Sequence[Record]) -> list[Table]:
    """Lays out a table for each evaluation, or a single one if each task is judged only on itself."""
    elsewhere = {row["evaluation"] for row in results if row["evaluation"] != row["task"]}
    own = ", ".join(dict.fromkeys(row["task"] for row in results if row["evaluation"] not in elsewhere))
    by_title: dict[str, list[Record]] = defaultdict(list)
    for row in results:
        title = "Cost of training" if row["evaluation"] == COST else f"On {row['evaluation']}"
        by_title[title if row["evaluation"] in elsewhere else f"On {own}"].append(row)
    return [_table(title, rows, len({row["task"] for row in results}) > 1) for title, rows in by_title.items()]


def _table(title: str, rows: Sequence[Record], has_tasks: bool) -> Table:
    """A benchmark has many metrics, so its table has the training tasks down the side."""
    is_benchmark = rows[0]["evaluation"] == GAMABENCH or rows[0]["evaluation"].startswith(LM_EVAL)
    groups: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    columns: dict[str, None] = {}
    for row in rows:
        metric = row["metric"].removesuffix(f"_minus_{row['less']}")
        trained_on = f"trained on {row['task']}" * has_tasks
        group = [row["model"], trained_on * is_benchmark, row["less"] and f"less {row['less']}"]
        column = ": ".join(filter(None, [row["task"] * (has_tasks and not is_benchmark), metric]))
        groups[", ".join(filter(None, group))][row["arm"]][column] = row | {"text": _text(row, is_benchmark)}
        columns[column] = None
    across = ", by the task of training" * (has_tasks and not is_benchmark and rows[0]["evaluation"] != COST)
    return Table(title + across, list(columns), {group: dict(arms) for group, arms in groups.items()})


def _text(row: Record, brief: bool) -> str:
    if row["mean"] is None:
        return row["state"]
    if row["evaluation"] == COST:
        return f"{row['mean']:,.0f}" if row["mean"] >= 100 or not row["mean"] else f"{row['mean']:.2g}"
    if not brief:
        return cell(row)
    digits = 1 if row["evaluation"] == GAMABENCH else 3
    return f"{row['mean']:.{digits}f}" + ("" if row["low"] is None else f" ± {row['high'] - row['mean']:.{digits}f}")


def labels(results: Sequence[Record]) -> tuple[Callable[[Record], str], Callable[[Record], str]]:
    """Returns what names a row's arm, and what its metric, each with as much else as tells it from the others."""

    def labeller(*keys: str) -> Callable[[Record], str]:
        telling = [key for key in keys[:-1] if len({row[key] for row in results}) > 1]
        return lambda row: ": ".join(row[key] for key in (*telling, keys[-1]))

    return labeller("model", "task", "arm"), labeller("evaluation", "metric")


def verdict(results: Sequence[Record]) -> list[str]:
    """Says where an arm is surely the best, and then where arms are surely better than one they are compared with."""
    (arm_of, metric_of), leads, wins = labels(results), defaultdict(list), defaultdict(list)
    for row in results:
        metric = metric_of(row).removesuffix(f"_minus_{row['less']}").replace("_", " ")
        if row["best"]:
            leads[arm_of(row)].append(metric)
        elif row["less"] and {"higher": (row["low"] or 0) > 0, "lower": (row["high"] or 0) < 0}.get(row["goal"]):
            wins[f"Better than {row['less']} in {metric}"].append(arm_of(row))
    sentences = [f"{arm} is the best in {', '.join(metrics)}." for arm, metrics in leads.items()]
    sentences = sentences or ["No arm is shown to be better than all the others, in any figure."]
    return sentences + [f"{where}: {', '.join(arms)}." for where, arms in wins.items()]


def caption(results: Sequence[Record]) -> str:
    """Says what the figures and their intervals are."""
    return _CAPTIONS["one" if results[0]["seeds"] == 1 else "seeds"].format(**results[0])


def _lines(one: Table, written: Callable[[Record], str]) -> Iterator[tuple[str, list[list[str]]]]:
    for group, arms in one.groups.items():
        yield group, [[arm, *(written(own[c]) if c in own else "" for c in one.columns)] for arm, own in arms.items()]


def as_text(results: Sequence[Record], style: str = "simple") -> str:
    """Returns the tables in one of tabulate's styles. The best has a star."""
    parts = []
    for one in tables(results):
        groups = _lines(one, lambda row: row["text"] + " *" * row["best"])
        lines = [["" if n else group, *line] for group, own in groups for n, line in enumerate(own)]
        parts += [_plain(one.title, style), table([["", "arm", *one.columns], *lines], style)]
    said = [_plain(line, style) for line in verdict([row for row in results if row["evaluation"] != COST])]
    return "\n\n".join([*parts, "\n".join(said), caption(results)])


def _plain(text: str, style: str) -> str:
    return as_markdown(text) if style == "github" else text


def _escaped(text: str) -> str:
    rules = LATEX_ESCAPE_RULES | {"±": r"$\pm$", "|": r"\textbar{}"}
    return "".join(rules.get(letter, letter) for letter in text)


def _latex_cell(row: Record) -> str:
    return rf"\textbf{{{_escaped(row['text'])}}}" if row["best"] else _escaped(row["text"])


def _tabular(one: Table) -> str:
    def across(text: str) -> str:
        return rf"\multicolumn{{{len(one.columns) + 1}}}{{l}}{{\textit{{{_escaped(text)}}}}} \\"

    headers = [_escaped(column.replace("_", " ")) for column in ("arm", *one.columns)]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(one.columns)}}}", across(one.title), r"\toprule"]
    lines.append(" & ".join(headers) + r" \\")
    for group, own in _lines(one, _latex_cell):
        lines += [r"\midrule", across(group), *(" & ".join([_escaped(arm), *rest]) + r" \\" for arm, *rest in own)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def as_latex(results: Sequence[Record]) -> str:
    """Returns a booktabs `tabular` for each table. The best is in bold."""
    return "\n\n\\bigskip\n".join(map(_tabular, tables(results))) + f"\n% {caption(results)}\n"


def as_document(results: Sequence[Record]) -> str:
    """Returns a whole LaTeX document, with the tables and the figure `results.pdf`."""
    parts = [*(rf"\fit{{{_tabular(one)}}}" for one in tables(results)), _escaped(caption(results)), ""]
    return _PREVIEW.replace("TABLES", "\n".join(parts))


def as_csv(results: Sequence[Record]) -> str:
    """Returns a line for each row."""
    return csv_text(list(results[0]), results)


FORMATS: dict[str, Callable[[list[Record]], str]] = {"text": as_text, "csv": as_csv, "latex": as_latex}
FORMATS["markdown"] = partial(as_text, style="github")
