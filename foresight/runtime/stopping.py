"""Ctrl-C, SIGTERM and SIGHUP. A loop that can save takes its step to the end first; all else stops at once."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class _Request:
    signal: int = 0
    interrupted: bool = False
    insisted: bool = False
    deferred: bool = False


_request = _Request()


def requested() -> bool:
    """Tells whether a signal has asked the command to stop."""
    return bool(_request.signal)


def insisted() -> bool:
    """Tells whether Ctrl-C has been pressed twice, after which nothing is waited for."""
    return _request.insisted


def exit_code() -> int:
    """Returns the exit status that a shell expects after the first signal."""
    return 128 + (_request.signal or signal.SIGINT)


def forget() -> None:
    """Clears the signals of an earlier command."""
    _request.signal, _request.interrupted, _request.insisted = 0, False, False


def _note(number: int, _: object) -> None:
    again = number == signal.SIGINT and _request.interrupted
    _request.signal = _request.signal or number
    _request.interrupted |= number == signal.SIGINT
    _request.insisted |= again
    if number == signal.SIGHUP:  # the terminal has gone, and writing to it would fail
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if again or not _request.deferred:
        raise KeyboardInterrupt
    logging.getLogger("foresight").warning("Saving after this step. A second Ctrl-C stops at once.")


@contextmanager
def catching_signals() -> Iterator[None]:
    """Turns each signal into KeyboardInterrupt, except one that is ignored, as under nohup."""
    ours = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, _note) for n in _SIGNALS if ours and signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def deferred() -> Iterator[None]:
    """Within it a signal is only noted, for a loop that asks `requested`."""
    _request.deferred = True
    try:
        yield
    finally:
        _request.deferred = False
    if requested():
        raise KeyboardInterrupt
