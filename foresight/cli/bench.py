"""GAMABench's tables."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

from tabulate import tabulate

from foresight.evaluation.intervals import cell
from foresight.io import Record

_NOTES = """\
Intervals are 95%, over runs. A score says how near the whole table is to the benchmark's prescribed play; it is not
a payoff. `payoff` is a seat's mean total. `invalid` is the share of unusable replies, and `random moves` the share of
moves that were drawn for the model instead. mean_of_7 leaves out Goods, as the FoPO paper does.
Our prompts differ from the benchmark's, so the scores are only roughly comparable with the published ones."""


def bench_tables(results: Sequence[Record]) -> str:
    found: dict[tuple[str, str], dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        found[result["source"], result["checkpoint"]][_line_name(result)][result["metric"]] = result
    tables = [_details(name, lines, found) for (source, name), lines in found.items() if source == "measured"]
    if any(source == "published" for source, _ in found):
        tables.append(_ranking(found))
    return "\n\n".join([*tables, _NOTES])


def _line_name(result: Record) -> str:
    if result["game"] == "GAMABench":
        return result["matchup"]
    return result["game"] if result["matchup"] == "table" else f"{result['game']} {result['matchup']}"


Lines = dict[str, dict[str, Record]]


def _details(name: str, lines: Lines, found: dict[tuple[str, str], Lines]) -> str:
    def mean(metrics: dict[str, Record], metric: str, form: str = ".1f") -> str:
        return format(metrics[metric]["mean"], form) if metric in metrics else ""

    rows = []
    for line, metrics in lines.items():
        random, ideal = (found["scripted", script][line] for script in ("random", "ideal"))
        shares = [mean(metrics, "invalid", ".0%"), mean(metrics, "random_moves", ".0%")]
        yardsticks = [mean(script, metric) for script in (random, ideal) for metric in ("score", "payoff")]
        rows.append([line, cell(metrics["score"], 1), *shares, mean(metrics, "payoff"), *yardsticks])
    headers = [name, "score", "invalid", "random moves", "payoff", "random: score", "payoff", "ideal: score", "payoff"]
    return tabulate(rows, headers, disable_numparse=True)


def _ranking(found: dict[tuple[str, str], Lines]) -> str:
    columns = list(next(iter(found.values())))
    rows = [[name, source, *(lines[c]["score"]["mean"] for c in columns)] for (source, name), lines in found.items()]
    rank = columns.index("mean_of_8") if "mean_of_8" in columns else 0
    rows.sort(key=itemgetter(2 + rank), reverse=True)
    return tabulate(rows, ["player", "source", *columns], floatfmt=".1f")
