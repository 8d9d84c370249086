"""The `foresight` command. Nothing heavy is imported until a command needs it."""

import functools
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from foresight.cli.choices import refuse_ignored
from foresight.cli.parser import build_parser
from foresight.errors import UserError, is_full_disk, path_mistake
from foresight.runtime import stopping
from foresight.runtime.library_call import library_call

_FULL_DISK = "The disk is full. What was saved is whole. Make room, and run this again."


def main(argv: Sequence[str] | None = None, launched: bool = False) -> int:
    """Runs a command as a program does, and returns its exit status.

    A process that was `launched` leaves the results to the one that started it.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model may write what the locale has no letters for
    try:
        return run_command(sys.argv[1:] if argv is None else argv, launched)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return stopping.exit_code()
    except BrokenPipeError:  # whoever read the results, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def run_command(argv: Sequence[str], launched: bool = False) -> int:
    """Runs a command, reports any mistake, and returns the exit status. Ctrl-C passes through."""
    try:
        args = build_parser().parse_args(argv)
        refuse_ignored(args, argv)
        args.launched, args.again = launched, functools.partial(main, list(argv), launched=True)
        module, function = args.handler.split(":")
        with library_call(vars(args).get("trust_remote_code", False)):
            getattr(importlib.import_module(f"foresight.cli.{module}"), function)(args)
    except SystemExit as ending:  # argparse has printed its help, or what is wrong
        return ending.code if isinstance(ending.code, int) else 1
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return getattr(error, "exit_code", 2)
    except Exception as error:
        mistake = _FULL_DISK if is_full_disk(error) else path_mistake(error)
        if mistake is None:
            raise
        print(f"error: {mistake}", file=sys.stderr)
        return 2
    return 0
