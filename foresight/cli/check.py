"""The command that tries a game out before anything is trained on it."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict

from foresight.errors import UserError
from foresight.evaluation.check.checker import check_task
from foresight.evaluation.check.faults import Report
from foresight.playing import play_games
from foresight.resolve.choices import Choices
from foresight.rollout.conduct import conduct, in_words
from foresight.runtime import printable


def check(args: Namespace) -> None:
    """Prints a report on each game of the task, and raises a UserError if any has a fault."""
    choices = Choices(args.task, preset=args.preset, file=args.config, assignments=args.set)
    with redirect_stdout(sys.stderr):  # what a game prints is not a result
        reports = check_task(choices.resolve()[1], args.games or 50, args.seed)
        episodes = play_games(choices, args.model, args.games or 20, "validation", args.seed) if args.model else []
    played = {r.game: conduct(e for e in episodes if e.instance.game == r.game) for r in reports if episodes}
    if args.json:
        print(json.dumps([asdict(r) | ({"model": played[r.game]} if played else {}) for r in reports], indent=2))
    else:
        print(_as_text(reports))
        for game, found in played.items():
            print(f"\n{game}, played by the model: {in_words(found)}")
    if faulty := [f"{report.game} has {_counted(len(report.faults), 'fault')}." for report in reports if report.faults]:
        raise UserError(printable(" ".join(faulty)))


def _as_text(reports: list[Report]) -> str:
    lines = []
    for report in reports:
        played = _counted(sum(report.outcomes.values()), "finished game")
        endings = ", ".join(f"{count} {outcome}" for outcome, count in list(report.outcomes.items())[:8])
        verdict = _counted(len(report.faults), "fault") if report.faults else "no fault"
        lines.append(f"{report.game}: {verdict} in {played}{f' ({endings})' if endings else ''}.")
        lines += [f"  Note: {note}" for note in report.notes]
        for number, fault in enumerate(report.faults, 1):
            lines += ["", f"  {number}. {fault.cause}", f"     Example: {fault.example}", f"     Fix: {fault.fix}"]
        lines += [""] * bool(report.faults)
    return "\n".join(map(printable, lines)).rstrip()


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
