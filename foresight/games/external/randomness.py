"""A private stream of random numbers, for code that draws from the global ones."""

import random
import threading
from typing import Any

_ONE_AT_A_TIME = threading.RLock()


class OwnRandomness:
    """Within a `with` block, `random` and NumPy go on from where this object's last block left them."""

    def __init__(self, seed: int) -> None:
        import numpy  # slow to import

        self._numpy = numpy.random
        self._idle: tuple[Any, Any] = random.Random(seed).getstate(), numpy.random.RandomState(seed % 2**32).get_state()

    def __enter__(self) -> None:
        _ONE_AT_A_TIME.acquire()
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        _ONE_AT_A_TIME.release()

    def _swap(self) -> None:
        active = random.getstate(), self._numpy.get_state()
        random.setstate(self._idle[0])
        self._numpy.set_state(self._idle[1])
        self._idle = active
