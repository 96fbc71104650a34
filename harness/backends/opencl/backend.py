"""Opens an OpenCL device, or says what is missing. The modules beside this one need pyopencl to be imported."""

import importlib

from harness.backends import Target
from harness.backends.protocol import Backend
from harness.errors import Unavailable


def create(target: Target) -> Backend:
    try:
        module = importlib.import_module("harness.backends.opencl.queue")
    except ImportError as error:
        raise Unavailable(f"{error.name or error} cannot be imported: `pip install 'gemm-ladder[opencl]'`") from None
    backend: Backend = module.Queue(target)
    return backend
