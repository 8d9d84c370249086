"""Which of TextArena's games pass `foresight check`? python -m benchmarks.textarena_survey [ID ...]"""

import sys

from textarena.envs.registration import ENV_REGISTRY

from foresight.errors import UserError
from foresight.evaluation.check.checker import check_task
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET


def survey(key: str, games: int = 10) -> str:
    """Returns `passes`, `one player`, or why the game is refused or fails."""
    try:
        task = Choices(f"textarena:{key}", preset=NO_PRESET).resolve()[1]
    except UserError as error:
        return f"refused: {error}"
    if len(task.games[0].roles) == 1:
        return "one player"
    (report,) = check_task(task, games)
    if report.faults:
        return "fails: " + " ".join(f"{fault.cause} ({fault.example[-120:]})" for fault in report.faults)
    return "passes" + ", but no game was played out" * any("unchecked" in note for note in report.notes)


if __name__ == "__main__":
    firsts = {key.partition("-")[0]: key for key in sorted(ENV_REGISTRY, reverse=True) if not key.endswith("-raw")}
    for key in sys.argv[1:] or sorted(firsts.values()):
        print(f"{key}\t{' '.join(survey(key).split())}", flush=True)
