"""Times launches as a CUDA graph: from a Python loop they would be spaced by more than a small product takes."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pycuda.driver as cuda
from cuda.bindings import driver

from harness.backends.cuda.calls import checked, driver_errors
from harness.errors import Crash

if TYPE_CHECKING:
    from harness.backends.cuda.gpu import Gpu


def capture(gpu: "Gpu", launch: Callable[[], None]) -> Any:
    stream = driver.CUstream(gpu.stream.handle)
    checked(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        launch()
    finally:
        captured = driver.cuStreamEndCapture(stream)
    return checked(captured)


def capture_if_possible(gpu: "Gpu", launch: Callable[[], None]) -> Any:
    """None for a function that waits for the GPU, calls what cannot be captured, or works on a stream of its own."""
    try:
        graph = capture(gpu, launch)
    except Crash:
        graph = None
        with contextlib.suppress(Crash):
            launch()  # its library may hold the capture's error for the next call
    gpu.finish()
    if graph is not None and checked(driver.cuGraphGetNodes(graph))[1] == 0:
        driver.cuGraphDestroy(graph)
        return None
    return graph


@contextmanager
def replaying(gpu: "Gpu", graph: Any) -> Iterator[Callable[[], float]]:
    executable = checked(driver.cuGraphInstantiate(graph, 0))
    start, end, stream = cuda.Event(), cuda.Event(), driver.CUstream(gpu.stream.handle)

    @driver_errors()
    def replay() -> float:
        start.record(gpu.stream)
        launched = driver.cuGraphLaunch(executable, stream)
        end.record(gpu.stream).synchronize()
        checked(launched)
        return float(start.time_till(end))

    try:
        yield replay
    finally:
        driver.cuGraphExecDestroy(executable)
        driver.cuGraphDestroy(graph)


@driver_errors()
def time_eagerly(gpu: "Gpu", launch: Callable[[], None]) -> float:
    """The whole device is idle at both events, so work on any stream is timed."""
    gpu.finish()
    start = cuda.Event().record(gpu.stream)
    launch()
    gpu.finish()
    return float(start.time_till(cuda.Event().record(gpu.stream).synchronize()))
