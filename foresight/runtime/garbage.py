"""Keep Python's garbage collector from walking the libraries' objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """Sets all that exists aside until the block ends.

    A step makes enough objects to bring on a full collection, which takes half a second once transformers is loaded.
    """
    if gc.get_freeze_count() > len(gc.get_objects()):  # the program has done so itself, and we must not undo that
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()  # or the model could never be collected
