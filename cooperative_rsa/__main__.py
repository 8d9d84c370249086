"""`python -m cooperative_rsa solve|generate`."""

import argparse
import itertools
import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

from cooperative_rsa import generate, model


def solve_file(args: argparse.Namespace) -> None:
    """Print what the rational players say on each instance of the file, as JSON Lines."""
    content = args.file.read_bytes()
    text = content.decode(json.detect_encoding(content))
    unit, lines = (
        ("item", map(json.dumps, json.loads(text))) if text.lstrip()[:1] == "[" else ("line", text.split("\n"))
    )
    instances = [_parse(line, f"{args.file}, {unit} {n}") for n, line in enumerate(lines, 1) if line.strip()]
    if not instances:
        raise ValueError(f"{args.file} is empty")
    for instance in instances:
        said = model.solve(instance.objects, instance.target)
        print(json.dumps({"rounds": None if said is None else len(said), "features": said or []}))


def _parse(line: str, place: str) -> generate.Instance:
    try:
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("expected a JSON object")
        return generate.Instance.from_json(record)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def generate_dialogues(args: argparse.Namespace) -> None:
    """Print new instances, each with a teacher's dialogue, as JSON Lines."""
    rng = Random(args.seed)
    supply = generate.instances(args.objects, args.features, rng, split=args.split, rounds=args.rounds)
    instances = list(itertools.islice(supply, args.count))
    if len(instances) < args.count:
        raise ValueError(f"found only {len(instances)} such instances; lower --count or widen --rounds")
    reword = _through_command(args.reword) if args.reword else None
    for instance in instances:
        history = generate.dialogue(instance, args.teacher, rng, reword)
        print(json.dumps({**instance.to_json(), "rounds": len(history) // 2, "history": history}))


def _through_command(command: str) -> Callable[[str], str]:
    def reword(text: str) -> str:
        done = subprocess.run(shlex.split(command), input=text, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout.strip()

    return reword


def main(argv: list[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m cooperative_rsa")
    commands = parser.add_subparsers(required=True)

    solver = commands.add_parser("solve", help="print what the rational players say on each instance")
    solver.add_argument("file", type=Path, help="JSON Lines of referent_set and target_referent")
    solver.set_defaults(run=solve_file)

    maker = commands.add_parser("generate", help="print instances with a teacher's dialogue, as JSON Lines")
    maker.add_argument("--count", type=int, default=10)
    maker.add_argument("--objects", type=int, default=8)
    maker.add_argument("--features", type=int, default=5)
    maker.add_argument("--rounds", type=int, nargs="+", help="keep instances that rational players solve in these")
    maker.add_argument("--teacher", choices=["rational", "literal"], default="rational")
    maker.add_argument("--split", choices=generate.SPLITS, help="keep instances of this split only")
    maker.add_argument("--reword", metavar="COMMAND", help="reads a sentence and prints it in other words")
    maker.add_argument("--seed", type=int, default=0)
    maker.set_defaults(run=generate_dialogues)

    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (OSError, RecursionError, ValueError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
