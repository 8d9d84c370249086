"""The `foresight` command. Nothing heavy is imported until a command needs it."""

import functools
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from foresight import ranks
from foresight.cli.parser import build_parser
from foresight.errors import UserError
from foresight.progress import log


def main(argv: Sequence[str] | None = None, launched: bool = False) -> int:
    """A process that was `launched` leaves the results to the one that started it."""
    argv = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(argv)
    args.launched, args.again = launched, functools.partial(main, argv, launched=True)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO if ranks.is_first() else logging.ERROR)
    module, function = args.handler.split(":")
    try:
        getattr(importlib.import_module(f"foresight.cli.{module}"), function)(args)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
