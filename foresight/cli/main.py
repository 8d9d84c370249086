"""The `foresight` command. Nothing heavy is imported until a command needs it."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from foresight.bridges.export import FORMATS
from foresight.cli import commands
from foresight.errors import UserError
from foresight.pipeline.config import ALGORITHMS, PRESETS
from foresight.progress import log

_MODEL = "an alias (tiny, SmolLM2-135M-Instruct, Qwen3-8B, ...), a Hub id or a folder"
_TASK = "RSA, WordTaboo, another game, a mix such as RSA+WordTaboo, an arena file, or GAMABench; see docs/games.md"


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    settings = argparse.ArgumentParser(add_help=False)
    settings.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    settings.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable")
    shared = argparse.ArgumentParser(add_help=False, parents=[settings])
    shared.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="default: runs")
    shared.add_argument("--preset", choices=PRESETS, help="default: gpu if there is one, else cpu")
    shared.add_argument(
        "--seat", action="append", default=[], metavar="ROLE=PLAYER", help="give a seat to another player"
    )
    shared.add_argument("--seed", type=int, metavar="N")
    shared.add_argument("--dry-run", action="store_true", help="check everything and print the plan")
    shared.add_argument("--json", action="store_true", help="print results as JSON")

    parser = argparse.ArgumentParser(prog="foresight", description="Teach language models dialogue by self-play.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, parent: argparse.ArgumentParser = shared) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, parents=[parent])

    def stage(name: str, summary: str, starts_from: bool = True) -> argparse.ArgumentParser:
        sub = command(name, summary)
        sub.add_argument("model", metavar="MODEL", help=_MODEL)
        sub.add_argument("task", metavar="TASK", help=_TASK)
        sub.add_argument("--name", help="the name of the stage's folder")
        if starts_from:
            sub.add_argument("--from", dest="start", type=Path, metavar="ADAPTER", help="start from this checkpoint")
        return sub

    command("data", "make the splits and the SFT dialogues").add_argument("task", metavar="TASK", help=_TASK)
    stage("sft", "fine-tune on the teacher's dialogues")
    stage("episodes", "let the SFT policy play itself")
    stage("trainset", "label the episodes with rewards")
    train = stage("train", "reinforce: PPO, FoPO or another algorithm")
    train.add_argument("--algo", choices=ALGORITHMS, default="fopo", help="default: fopo")
    loop = train.add_mutually_exclusive_group()
    loop.add_argument("--iterations", type=_positive, metavar="N", help="rounds of play, label and train; default: 1")
    loop.add_argument("--online", action="store_true", help="play new games for every step")
    train.add_argument("--league", action="store_true", help="online: also meet snapshots, scripts and exploiters")
    evaluate = stage("eval", "play held-out games", starts_from=False)
    evaluate.add_argument("--exploit", action="store_true", help="also train a best response to each checkpoint")
    evaluate.add_argument(
        "--checkpoint",
        action="append",
        help="base, sft, ppo, fopo, a --name or a folder; default: all finished",
    )
    demo = command("demo", "run every stage, then compare the checkpoints")
    demo.add_argument("model", metavar="MODEL", nargs="?", default="SmolLM2-135M-Instruct", help=_MODEL)
    demo.add_argument("task", metavar="TASK", nargs="?", default="RSA", help=_TASK)
    study = command("study", "compare arms over several seeds, at equal budgets")
    study.add_argument("study", metavar="NAME|FILE", help="ipd, rsa, taboo, or a YAML file")
    study.add_argument("--seeds", type=_positive, metavar="N", help="how many, counting up from --seed")
    study.add_argument("--arm", action="append", help="run only this arm; repeatable")
    study.add_argument("--jobs", type=_positive, metavar="N", help="runs at once; default: one for each core")
    study.add_argument("--name", help="the name of the study's folder")
    report = command(
        "report", "compare evaluated checkpoints, in and out of domain", argparse.ArgumentParser(add_help=False)
    )
    report.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="a folder with evaluations anywhere in it")
    report.add_argument("--format", choices=["text", "markdown", "csv", "latex"], default="text")
    report.add_argument("--json", action="store_true", help="print results as JSON")
    report.add_argument("--out", type=Path, metavar="DIR", help="also write every format, and a plot, to this folder")
    export = command("export", "write episodes in another tool's format", argparse.ArgumentParser(add_help=False))
    export.add_argument("episodes", metavar="EPISODES", type=Path, help="a file of episodes, or a stage's folder")
    export.add_argument("to", metavar="TO", type=Path, help="a new file; for ChatArena's formats, a new folder")
    export.add_argument("--format", choices=FORMATS, required=True)
    host = command("host", "serve a game over HTTP", settings)
    host.add_argument("task", metavar="TASK", help="one game")
    host.add_argument("--host", default="127.0.0.1", help="any but the default needs a token in FORESIGHT_TOKEN")
    host.add_argument("--port", type=int, default=8600, help="default: 8600; 0 takes a free one")
    judge = command("judge", "judge saved games: one JSON line for each, in order", settings)
    judge.add_argument("task", metavar="TASK", help=_TASK)
    judge.add_argument("file", metavar="FILE", type=Path, help="JSON Lines or a JSON array")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        commands.dispatch(args)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
