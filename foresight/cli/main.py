"""The `foresight` command. Nothing heavy is imported until a command needs it."""

import functools
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from foresight.cli.parser import build_parser
from foresight.errors import UserError, is_full_disk
from foresight.runtime import ranks, stopping
from foresight.runtime.plugins import REMOTE_CODE, environment
from foresight.runtime.progress import log


def main(argv: Sequence[str] | None = None, launched: bool = False) -> int:
    """A process that was `launched` leaves the results to the one that started it."""
    argv = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(argv)
    args.launched, args.again = launched, functools.partial(main, argv, launched=True)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # or transformers would have the Hub convert a pickle
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model may write what the locale has no letters for
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO if ranks.is_first() else logging.ERROR)
    module, function = args.handler.split(":")
    try:
        # In the environment, the permission also reaches the processes that this one starts.
        with (
            stopping.catching_signals(),
            environment({REMOTE_CODE: "1"} if vars(args).get("trust_remote_code") else {}),
        ):
            getattr(importlib.import_module(f"foresight.cli.{module}"), function)(args)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return stopping.exit_code()
    except BrokenPipeError:  # whoever read the results, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if not is_full_disk(error):
            raise
        print("error: The disk is full. What was saved is whole. Make room, and run this again.", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(handler)
        stopping.forget()
    return 0
