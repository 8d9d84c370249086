"""A study's results: means and paired differences over seeds, as text, Markdown, CSV and LaTeX."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from foresight.evaluation.intervals import cell, estimate, table
from foresight.io import Record, csv_text

Figures = Mapping[str, Sequence[Mapping[str, float]]]
"""By arm, then seed, then metric. All arms have the same seeds, in the same order."""
_CAPTION = "Means over {seeds} seeds, with 95% t intervals. Differences are paired by seed."
_PREVIEW = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\begin{document}
\noindent\resizebox{\linewidth}{!}{\input{results.tex}}
\bigskip\noindent\includegraphics[width=\linewidth]{results.pdf}
\end{document}
"""


def summarise(figures: Figures, compare_with: Sequence[str]) -> list[Record]:
    """Returns means over seeds. A difference from the arm `ppo` in `reward` goes by `reward_minus_ppo`."""
    lines = [_line(arm, m, [seed[m] for seed in seeds]) for arm, seeds in figures.items() for m in seeds[0]]
    for rank, other in enumerate(compare_with):
        for arm in (arm for arm in figures if arm not in compare_with[: rank + 1]):
            pairs = list(zip(figures[arm], figures[other], strict=True))
            lines += [_line(arm, f"{m}_minus_{other}", [a[m] - b[m] for a, b in pairs]) for m in figures[arm][0]]
    return lines


def _line(arm: str, metric: str, values: Sequence[float]) -> Record:
    found = estimate(values, range(len(values)), is_rate=False)
    interval = {"mean": found.mean, "low": found.low, "high": found.high}
    return {"arm": arm, "metric": metric, **interval, "seeds": len(values)}


def as_text(results: Sequence[Record], style: str = "simple") -> str:
    """Lays out a study, with a line for each metric and a column for each arm."""
    arms = list(dict.fromkeys(result["arm"] for result in results))
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for result in results:
        cells[result["metric"]][result["arm"]] = cell(result)
    lines = [[metric, *(by_arm.get(arm, "") for arm in arms)] for metric, by_arm in cells.items()]
    return f"{table([['metric', *arms], *lines], style)}\n\n{_CAPTION.format(**results[0])}"


def paper_files(results: Sequence[Record]) -> dict[str, str]:
    """Returns each file's text by its name. `preview.tex` is a whole document, with the table and the figure."""
    tables = {"results.md": as_text(results, "github") + "\n", "results.csv": as_csv(results)}
    return tables | {"results.tex": as_latex(results), "preview.tex": _PREVIEW}


def as_csv(results: Sequence[Record]) -> str:
    """Returns a line for each arm and metric."""
    return csv_text(list(results[0]), results)


def as_latex(results: Sequence[Record]) -> str:
    """Returns a booktabs table, with a line for each arm and a column for each metric."""
    arms, metrics = (list(dict.fromkeys(result[key] for result in results)) for key in ("arm", "metric"))
    cells = {(result["arm"], result["metric"]): cell(result) for result in results}
    lines = [[arm, *(cells.get((arm, metric), "") for metric in metrics)] for arm in arms]
    headers = ["arm", *(metric.replace("_", " ") for metric in metrics)]
    return f"{table([headers, *lines], 'latex_booktabs')}\n% {_CAPTION.format(**results[0])}\n"


TABLES: dict[str, Callable[[list[Record]], str]] = {"text": as_text, "csv": as_csv, "latex": as_latex}
TABLES["markdown"] = partial(as_text, style="github")
