"""Driver failures, from PyCUDA or cuda-bindings, as the harness's own errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pycuda.driver as cuda

from harness.errors import Crash, LaunchError, Unavailable

# After these the context is still usable.
_REFUSED_LAUNCH = ("too many resources", "invalid argument", "out of resources", "invalid value")


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except cuda.MemoryError:
        raise Unavailable("the GPU is out of memory") from None
    except cuda.Error as error:
        cause = str(error).partition("failed: ")[2] or str(error)
        if any(words in cause for words in _REFUSED_LAUNCH):
            raise LaunchError(f"cannot be launched: {cause}") from None
        raise Crash(f"crashed: {cause}") from None


def checked(returned: tuple[Any, ...]) -> Any:
    """cuda-bindings returns a status, then the results."""
    status, *results = returned
    if int(status) != 0:
        raise Crash(f"crashed: {status.name}")
    return results[0] if len(results) == 1 else tuple(results)
