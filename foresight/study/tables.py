"""A study's results in the forms that a paper needs."""

from collections.abc import Sequence

from tabulate import tabulate

from foresight.evaluation.intervals import cell
from foresight.io import Record, csv_text

_PREVIEW = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\begin{document}
\noindent\resizebox{\linewidth}{!}{\input{results.tex}}

\bigskip\noindent\includegraphics[width=\linewidth]{results.pdf}
\end{document}
"""


def paper_files(results: Sequence[Record]) -> dict[str, str]:
    """Returns each file's text by its name. `preview.tex` is a whole document, with the table and the figure."""
    return {"results.csv": as_csv(results), "results.tex": as_latex(results), "preview.tex": _PREVIEW}


def as_csv(results: Sequence[Record]) -> str:
    """Returns a line for each arm and metric."""
    return csv_text(list(results[0]), results)


def as_latex(results: Sequence[Record]) -> str:
    """Returns a booktabs table, with a line for each arm and a column for each metric."""
    arms, metrics = (list(dict.fromkeys(result[key] for result in results)) for key in ("arm", "metric"))
    cells = {(result["arm"], result["metric"]): cell(result) for result in results}
    lines = [[arm, *(cells.get((arm, metric), "") for metric in metrics)] for arm in arms]
    headers = ["arm", *(metric.replace("_", " ") for metric in metrics)]
    caption = f"% Means over {results[0]['seeds']} seeds, with 95% t intervals. Differences are paired by seed."
    return f"{tabulate(lines, headers, 'latex_booktabs', disable_numparse=True)}\n{caption}\n"
