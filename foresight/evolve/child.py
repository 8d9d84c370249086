"""The process in which one candidate runs. It imports nothing of Foresight, and only answers calls.

Its standard input is a socket. The first line has the code and the limits, and each later one a list of calls.
"""

import json
import os
import random
import resource
import socket
from typing import Any

import numpy


def serve() -> None:
    """Loads the candidate, and answers each list of calls with their results, until the harness hangs up."""
    with socket.socket(fileno=os.dup(0)).makefile("rwb") as harness:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        setup, names = json.loads(harness.readline()), dict[str, Any](__name__="candidate")
        for limit, most in setup["limits"].items():
            resource.setrlimit(getattr(resource, limit), (most, most))
        random.seed(setup["seed"])
        numpy.random.seed(setup["seed"])
        try:
            exec(compile(setup["code"], "candidate.py", "exec"), names)
            for line in harness:
                results = [_call(names, *call) for call in json.loads(line)]
                harness.write(json.dumps({"results": results}, default=lambda array: array.tolist()).encode() + b"\n")
                harness.flush()
        except Exception as error:  # noqa: BLE001 (whatever it is, it is the candidate's failure, and is reported)
            harness.write(json.dumps({"error": f"{type(error).__name__}: {error}"[:300]}).encode() + b"\n")


def _call(names: dict[str, Any], name: str, arguments: list[Any], keep_as: str | None) -> Any:
    owner, _, method = name.partition(".")
    if owner not in names:
        raise NameError(f"it defines no {owner}")
    arguments = [numpy.array(one["array"]) if isinstance(one, dict) and "array" in one else one for one in arguments]
    result = (getattr(names[owner], method) if method else names[owner])(*arguments)
    if keep_as is None:
        return result
    names[keep_as] = result
    return None


if __name__ == "__main__":
    serve()
