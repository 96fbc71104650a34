"""NumPy and the compilers release the GIL, so plain threads spread their work over the cores."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CORES = min(32, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_POOL_NAME = "in_parallel"


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keeps one pool per process, forked ones too: starting threads takes longer than verifying a small product."""
    return ThreadPoolExecutor(CORES, _POOL_NAME)


def in_parallel(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Maps on every core. A nested call runs on its own thread alone, since the other cores are busy already."""
    items = list(items)
    if len(items) <= 1 or threading.current_thread().name.startswith(_POOL_NAME):
        return [function(item) for item in items]
    futures = [_pool(os.getpid()).submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after a failure, nothing may run on
        wait([future for future in futures if not future.cancel()])


def chunks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def row_chunks(matrix: np.ndarray) -> list[slice]:
    """Cuts the rows into pieces of about a million elements."""
    return chunks(matrix.shape[0], 2**20 // max(matrix.shape[1], 1))


def made_once(make: Callable[[Item], Outcome]) -> Callable[[Item], Outcome]:
    """Caches as functools.cache does, but threads that ask at the same time get one and the same result."""
    made: dict[Item, Outcome] = {}
    lock = threading.Lock()

    @functools.wraps(make, updated=())
    def get(key: Item) -> Outcome:
        if key not in made:
            with lock:
                if key not in made:
                    made[key] = make(key)
        return made[key]

    return get
