"""Calls a function in another process, so that a runtime that crashes fails one test and not the whole run."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool


class CrashError(Exception):
    pass


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function, *arguments):
    """Returns or raises what function(*arguments) does. One process serves all calls until it dies."""
    try:
        return _worker().submit(function, *arguments).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise CrashError("the process died") from None
