"""Processes that start at once, forked from a server that has the slow imports behind it."""

import multiprocessing
from contextlib import contextmanager

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


@contextmanager
def started(function, *arguments):
    process = CONTEXT.Process(target=function, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def exit_code_of(function, *arguments):
    with started(function, *arguments) as process:
        process.join()
        return process.exitcode
