"""What every command and every call of the Python API sets up, and puts back when it ends."""

import gc
import logging
import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from foresight.io.notices import notice_once
from foresight.runtime import ranks, stopping
from foresight.runtime.plugins import REMOTE_CODE, environment
from foresight.runtime.progress import log

COLLECT_AFTER = 20_000  # new objects. At Python's 700, imports and steps keep bringing on full, slow collections
_HANDLER = "foresight progress"
_BARS = "transformers.utils.logging"
_QUIET_HUB = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # or transformers would have the Hub convert a pickle
}


@contextmanager
def library_call(trust_remote_code: bool = False) -> Iterator[None]:
    """Reports progress on standard error and turns signals into a polite stop, for the length of the block."""
    variables = {name: os.environ.get(name, value) for name, value in _QUIET_HUB.items()}
    # In the environment, the permission also reaches the processes that this one starts.
    variables |= {REMOTE_CODE: "1"} if trust_remote_code else {}
    with environment(variables), _keeping_globals(), ExitStack() as outermost:
        # A callback may call `play`. That call must not forget a Ctrl-C, nor print every line twice.
        if not any(handler.name == _HANDLER for handler in log.handlers):
            stopping.forget()
            notice_once.cache_clear()
            outermost.enter_context(stopping.catching_signals())
            outermost.enter_context(_logging_progress())
        yield


@contextmanager
def _logging_progress() -> Iterator[None]:
    handler, level = logging.StreamHandler(), log.level
    handler.name = _HANDLER
    log.addHandler(handler)
    log.setLevel(logging.INFO if ranks.is_first() else logging.ERROR)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _keeping_globals() -> Iterator[None]:
    """Puts back what training seeds or switches off."""
    with ExitStack() as undo:
        undo.callback(_as_if_just_imported, {"numpy", "torch", _BARS} - sys.modules.keys())
        undo.callback(sys.path.__setitem__, slice(None), list(sys.path))
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(COLLECT_AFTER)
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        if (bars := sys.modules.get(_BARS)) and bars.is_progress_bar_enabled():
            undo.callback(bars.enable_progress_bar)
        yield


def _as_if_just_imported(missing: set[str]) -> None:
    """A library that the call itself imported has no earlier state. The caller must still not inherit a run's seed."""
    new = {name: sys.modules[name] for name in missing if name in sys.modules}
    if "numpy" in new:
        new["numpy"].random.seed()
    if "torch" in new:
        new["torch"].default_generator.seed()
    if _BARS in new and not os.environ.get("HF_HUB_DISABLE_PROGRESS_BARS"):
        new[_BARS].enable_progress_bar()
