"""Tuning the garbage collector in thinkact's own processes. The library leaves it alone."""

import gc
from functools import cache


@cache
def freeze_libraries() -> None:
    """Exempt all that exists now from collection, which shortens full collections and the exit.

    Call it before a user's module is loaded: a file that the module leaves open is flushed only
    when it is collected.
    """
    gc.freeze()


def tune_for_serving() -> None:
    """Collect young objects rarely, and the middle generation before it makes a long pause.

    Python's own first threshold, 700, has a step's objects looked at again and again just before
    they are freed. The last one keeps full collections rare.
    """
    gc.set_threshold(20_000, 2, 40)
