"""Times launches as a CUDA graph: from a Python loop they would be spaced by more than a small product takes."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from harness.backends.cuda.status import checked
from harness.backends.cuda.through_pycuda import pycuda_errors
from harness.errors import Crash, KernelError


def capture(stream: Any, launch: Callable[[], None]) -> Any:
    checked(driver.cuStreamBeginCapture(stream.handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        launch()
    finally:
        captured = driver.cuStreamEndCapture(stream.handle)
    return checked(captured)


def capture_if_possible(stream: Any, launch: Callable[[], None], finish: Callable[[], None]) -> Any:
    """Capture a graph, or return None if the function waits, uses its own stream or cannot be captured."""
    try:
        graph = capture(stream, launch)
    except KernelError:
        graph = None
        with contextlib.suppress(Crash):
            launch()  # its library may hold the capture's error for the next call
    finish()
    if graph is not None and driver.cuGraphGetNodes(graph)[2] == 0:
        driver.cuGraphDestroy(graph)
        return None
    return graph


@contextmanager
def replaying(stream: Any, graph: Any) -> Iterator[Callable[[], float]]:
    executable = checked(driver.cuGraphInstantiate(graph, 0))
    start, end = cuda.Event(), cuda.Event()

    @pycuda_errors()
    def replay() -> float:
        start.record(stream)
        launched = driver.cuGraphLaunch(executable, stream.handle)
        end.record(stream).synchronize()
        checked(launched)
        return float(start.time_till(end))

    try:
        yield replay
    finally:
        driver.cuGraphExecDestroy(executable)
        driver.cuGraphDestroy(graph)


@pycuda_errors()
def time_eagerly(stream: Any, launch: Callable[[], None], finish: Callable[[], None]) -> float:
    """Time launches between two events at which the whole device is idle, so that every stream counts."""
    finish()
    start = cuda.Event().record(stream)
    launch()
    finish()
    return float(start.time_till(cuda.Event().record(stream).synchronize()))
