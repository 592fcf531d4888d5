"""Keeping the garbage collector away from the imported libraries."""

import gc
from functools import cache


@cache
def freeze_libraries() -> None:
    """Exempt all that exists now from collection, which saves most of a second at exit.

    Call it before a user's module is loaded: a file that the module leaves open is flushed only
    when it is collected.
    """
    gc.freeze()
