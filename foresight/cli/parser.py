"""The commands and their flags. Each names its handler, as module:function in this package."""

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from foresight import __version__
from foresight.algorithms.registry import ALGORITHMS
from foresight.bridges.export import FORMATS
from foresight.cli.choices import DEFAULT_HOST, VIEWER_PORT
from foresight.config.settings import Tracker
from foresight.resolve.presets import shipped_names

_MODEL = "an alias (tiny, SmolLM2-135M-Instruct, Qwen3-8B, ...), a Hub id or a folder"
_TASK = "RSA, WordTaboo, another game, a mix such as RSA+WordTaboo, an arena file, or GAMABench; see docs/games.md"
_CHECKPOINT = "base, sft, ppo, fopo, a --name or a folder; lookahead:NAME searches"

Flags = Callable[[ArgumentParser], None]
Add = Callable[..., ArgumentParser]


class _ShowSettings(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        from foresight.cli.settings import show

        show(namespace, values or "")
        parser.exit()


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _workers(text: str) -> int | str:
    return "all" if text.casefold() == "all" else _positive(text)


def _model_and_task(sub: ArgumentParser) -> None:
    sub.add_argument("model", metavar="MODEL", help=_MODEL)
    sub.add_argument("task", metavar="TASK", help=_TASK)


def _settings(sub: ArgumentParser) -> None:
    sub.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    sub.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable")
    about = "describe the settings, or those with this word, and exit"
    sub.add_argument("--help-settings", action=_ShowSettings, nargs="?", metavar="WORD", help=about)


def _run(sub: ArgumentParser) -> None:
    _settings(sub)
    sub.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="default: runs")
    presets, recipes = (", ".join(shipped_names(kind)) for kind in ("presets", "recipes"))
    sub.add_argument("--preset", metavar="NAME|FILE", help=f"{presets}; default: the run's, or else gpu or cpu")
    sub.add_argument("--recipe", action="append", metavar="NAME|FILE", help=f"{recipes} or none; default: the preset's")
    sub.add_argument("--seat", action="append", metavar="ROLE=PLAYER", help="give a seat to another player")
    sub.add_argument("--seed", type=int, metavar="N")
    sub.add_argument("--trust-remote-code", action="store_true", help="let a model run the Python that it comes with")
    sub.add_argument("--engine", metavar="transformers|vllm|URL", help="default: vllm on CUDA, if it is installed")


def _json(sub: ArgumentParser) -> None:
    sub.add_argument("--json", action="store_true", help="print results as JSON")


def _work(sub: ArgumentParser) -> None:
    _run(sub)
    _json(sub)
    sub.add_argument("--dry-run", action="store_true", help="check everything and print the plan")
    sub.add_argument("--processes", type=_positive, metavar="N", help="that train together; default: one for each GPU")
    sub.add_argument("--deepspeed", type=str.casefold, choices=["zero2", "zero3"], help="shard over the processes")
    sub.add_argument("--offload", action="store_const", const=True, help="with --deepspeed: keep shards on the CPU")
    sub.add_argument("--distribute", type=_workers, nargs="?", const="all", metavar="N", help="play on Ray workers")
    sub.add_argument("--tracker", action="append", type=str.casefold, choices=get_args(Tracker), help="also log there")


def _redo(sub: ArgumentParser) -> None:
    sub.add_argument("--redo", action="append", metavar="STAGE", help="set its old result aside, and make it again")


def _format(sub: ArgumentParser) -> None:
    sub.add_argument("--format", type=str.casefold, choices=["text", "markdown", "csv", "latex"], default="text")


def _runs_folder(sub: ArgumentParser) -> None:
    sub.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path("runs"), help="default: runs")


def _repository(sub: ArgumentParser) -> None:
    sub.add_argument("--repo", metavar="[USER/]NAME", help="default: like USER/word_fopo_Qwen3-8B")
    sub.add_argument("--public", action="store_true", help="default: private")


def _push(sub: ArgumentParser) -> None:
    sub.add_argument("--push", action="store_true", help="upload the result to the Hugging Face Hub")
    _repository(sub)


def _listen(port: int) -> Flags:
    def add(sub: ArgumentParser) -> None:
        sub.add_argument("--host", default=DEFAULT_HOST, help="any but the default needs a token in FORESIGHT_TOKEN")
        sub.add_argument("--port", type=int, default=port, help=f"default: {port}; 0 takes a free one")

    return add


def _stage(sub: ArgumentParser) -> None:
    _model_and_task(sub)
    sub.add_argument("--name", help="the name of the stage's folder")
    sub.add_argument("--from", dest="start", type=Path, metavar="ADAPTER", help="start from this checkpoint")
    _work(sub)
    _redo(sub)
    _push(sub)


def _gpus(sub: ArgumentParser) -> None:
    sub.add_argument("--gpus", metavar="NxGB", help="plan for these GPUs instead of this machine, as in 4x80")


def _study(sub: ArgumentParser) -> None:
    sub.add_argument("study", metavar="NAME|FILE", help="a study in configs/studies, such as paper, or a YAML file")
    sub.add_argument("--seeds", type=_positive, metavar="N", help="how many, counting up from --seed")
    for part in ("model", "task", "arm"):
        sub.add_argument(f"--{part}", action="append", default=[], help=f"in place of the study's {part}s; repeatable")
    sub.add_argument("--jobs", type=_positive, metavar="N", help="at once; default: one for each core, or with a GPU 1")
    about = "submit the jobs to Slurm, with sbatch's options such as partition=gpu"
    sub.add_argument("--slurm", action="extend", nargs="*", metavar="OPTION=VALUE", help=about)
    sub.add_argument("--name", help="the name of the study's folder")
    sub.add_argument("--push", action="store_true", help="upload the checkpoints and datasets to the Hugging Face Hub")
    sub.add_argument("--public", action="store_true", help="default: private")
    _gpus(sub)


def _add_stages(add: Add) -> None:
    data = add("data", "data:data", "make the splits and the SFT dialogues", _work, _redo, _push)
    data.add_argument("task", metavar="TASK", help=_TASK)
    add("sft", "stages:make", "fine-tune on the teacher's dialogues", _stage)
    add("episodes", "stages:make", "let the SFT policy play itself", _stage)
    add("trainset", "stages:make", "label the episodes with rewards", _stage)
    train = add("train", "stages:make", "reinforce: PPO, FoPO or another algorithm", _stage)
    train.add_argument("--algo", metavar="NAME", help=f"{', '.join(ALGORITHMS)} or file.py:Name; default: fopo")
    train.add_argument("--callback", action="append", metavar="FILE.py:NAME", help="run after each step; repeatable")
    loop = train.add_mutually_exclusive_group()
    loop.add_argument("--iterations", type=_positive, metavar="N", help="rounds of play, label and train")
    loop.add_argument("--online", action="store_true", help="play new games for every step")
    train.add_argument("--league", action="store_true", help="online: also meet snapshots, scripts and exploiters")
    demo = add("demo", "stages:demo", "run every stage, then compare the checkpoints", _work, _redo)
    demo.add_argument("model", metavar="MODEL", nargs="?", default="SmolLM2-135M-Instruct", help=_MODEL)
    demo.add_argument("task", metavar="TASK", nargs="?", default="RSA", help=_TASK)


def _add_measures(add: Add) -> None:
    evaluate = add("eval", "stages:evaluate", "play held-out games", _model_and_task, _work, _redo)
    evaluate.add_argument("--name", help="the name of the evaluation's folder")
    evaluate.add_argument("--exploit", action="store_true", help="also train a best response to each checkpoint")
    evaluate.add_argument("--checkpoint", action="append", help=f"{_CHECKPOINT}; default: all finished")
    evaluate.add_argument("--player", action="append", default=[], help="also rank this player, as --seat names it")
    add("study", "study:study", "compare arms over models, tasks and seeds, at equal budgets", _work, _format, _study)
    report = add("report", "report:report", "compare evaluated checkpoints, in and out of domain", _json, _format)
    report.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="a folder with evaluations anywhere in it")
    report.add_argument("--over-seeds", action="store_true", help="average the runs that differ in their seed")
    report.add_argument("--out", type=Path, metavar="DIR", help="also write every format, and a plot, to this folder")
    judge = add("judge", "data:judge", "judge saved games: one JSON line for each, in order", _settings)
    judge.add_argument("task", metavar="TASK", help=_TASK)
    judge.add_argument("file", metavar="FILE", type=Path, help="JSON Lines or a JSON array")


def _add_search(add: Add) -> None:
    evolve = add("evolve", "evolve:evolve", "let a model breed RL agents or foresight terms", _work, _redo)
    evolve.add_argument("model", metavar="MODEL", help=f"{_MODEL}; or openai:NAME@URL")
    evolve.add_argument("space", metavar="SPACE", help="cartpole, foresight, or your own as file.py:Name")
    evolve.add_argument("--generations", type=_positive, metavar="N")
    evolve.add_argument("--children", type=_positive, metavar="N", help="in each generation")
    evolve.add_argument("--tune", action="store_true", help="fine-tune a local model on its good children")
    evolve.add_argument("--name", help="the name of the search's folder")


def _add_servers(add: Add) -> None:
    view = add(
        "view", "servers:view", "browse runs, curves and games in a web page", _runs_folder, _listen(VIEWER_PORT)
    )
    view.add_argument("--launch", action="store_true", help="let the page start runs and edit scenarios")
    view.add_argument("--scenarios", type=Path, metavar="DIR", help="where it keeps those; default: DIR/scenarios")
    view.add_argument("--allow", action="append", default=[], metavar="NAME", help="a model, file or endpoint to offer")
    play = add("play", "live:play", "take a seat against a checkpoint", _model_and_task, _run, _listen(VIEWER_PORT))
    play.add_argument("--checkpoint", help=f"{_CHECKPOINT}; default: the newest")
    play.add_argument("--role", help="your seat in the terminal; default: any")
    play.add_argument("--games", type=_positive, default=1, metavar="N", help="in the terminal; default: 1")
    play.add_argument("--web", action="store_true", help="play on the viewer's page")
    serve = add("serve", "live:serve", "serve checkpoints under OpenAI's API", _model_and_task, _run, _listen(8000))
    serve.add_argument("--checkpoint", action="append", help="as for `eval`; repeatable; default: the newest")
    host = add("host", "servers:host", "serve a game over HTTP", _settings, _listen(8600))
    host.add_argument("task", metavar="TASK", help="one game")


def _add_housekeeping(add: Add) -> None:
    add("status", "folders:status", "list the stages in a folder, with their states and verdicts", _runs_folder, _json)
    diff = add("diff", "folders:diff", "compare two stages' settings and evaluations", _json)
    diff.add_argument("first", metavar="A", type=Path, help="a stage's folder, such as runs/tiny/rsa/ppo")
    diff.add_argument("second", metavar="B", type=Path)
    clean = add("clean", "folders:clean", "list results that were set aside, and scratch", _runs_folder, _json)
    clean.add_argument("--delete", action="store_true", help="remove them too")


def _add_tools(add: Add) -> None:
    push = add("push", "push:push", "upload to the Hugging Face Hub", _model_and_task, _run, _repository, _json)
    push.add_argument("--checkpoint", help="a stage's name, also data, episodes or trainset; default: the newest")
    push.add_argument("--merged", action="store_true", help="a whole model instead of an adapter")
    push.add_argument("--dry-run", action="store_true", help="only write the folder")
    export = add("export", "data:export", "write episodes in another tool's format")
    export.add_argument("episodes", metavar="EPISODES", type=Path, help="a file of episodes, or a stage's folder")
    export.add_argument("to", metavar="TO", type=Path, help="a new file; for ChatArena's formats, a new folder")
    export.add_argument("--format", type=str.casefold, choices=FORMATS, required=True)
    export.add_argument("--min-reward", type=float, metavar="X", help="keep only seats that earned at least this")
    export.add_argument("--max-reward", type=float, metavar="X", help="or at most this")
    for kind in ("role", "outcome", "player"):
        export.add_argument(f"--{kind}", action="append", default=[], help=f"keep only this {kind}; repeatable")
    check = add("check", "check:check", "try a game with random players, and name its faults", _settings, _json)
    check.add_argument("task", metavar="TASK", help=_TASK)
    check.add_argument("--games", type=_positive, metavar="N", help="of each kind; default: 50, and 20 for --model")
    check.add_argument("--model", metavar="PLAYER", help="also let this player take every seat, and say how it does")
    check.add_argument("--preset", default="", metavar="NAME|FILE", help="default: the game's own settings")
    check.add_argument("--seed", type=int, default=0, metavar="N")

    doctor = add(
        "doctor", "doctor:doctor", "report hardware and extras, and estimate a run's memory and time", _work, _gpus
    )
    doctor.add_argument("model", metavar="MODEL", nargs="?", help=_MODEL)
    doctor.add_argument("task", metavar="TASK", nargs="?", help=_TASK)


def build_parser() -> ArgumentParser:
    """Returns the parser of every command."""
    parser = ArgumentParser(prog="foresight", description="Teach language models dialogue by self-play.")
    parser.add_argument("--version", action="version", version=f"foresight {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, handler: str, summary: str, *groups: Flags) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(handler=handler)
        for add_flags in groups:
            add_flags(sub)
        return sub

    for add_commands in (_add_stages, _add_measures, _add_search, _add_servers, _add_housekeeping, _add_tools):
        add_commands(add)
    return parser
