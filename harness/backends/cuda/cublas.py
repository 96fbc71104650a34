"""The baseline: cuBLAS through scikit-cuda."""

import ctypes
import os
import sys
import types
import warnings
from collections.abc import Mapping
from typing import Any
from unittest import mock

from cuda.bindings import driver
from cuda.pathfinder import load_nvidia_dynamic_lib

from harness.backends.cuda.calls import checked
from harness.errors import Unavailable
from harness.model.plan import Call

# cublasMath_t. The default mode keeps FP32 throughout.
MATH_MODES = {"cublas": 0, "cublas_tf32": 3}

WORKSPACE_BYTES = 2**25  # what NVIDIA recommends for Hopper; earlier cards ask for less


def _import_cublas() -> Any:
    """scikit-cuda 0.5.3 wants pkg_resources and unversioned library names, and warns as it is imported."""
    version = types.ModuleType("skcuda.version")
    version.__dict__["__version__"] = "0.5.3"
    sys.modules.setdefault("skcuda.version", version)

    def load(name: str) -> ctypes.CDLL:
        stem = name.removeprefix("lib").split(".")[0]
        return ctypes.CDLL(load_nvidia_dynamic_lib(stem).abs_path if stem in ("cublas", "cudart") else name)

    loader = getattr(ctypes, "windll" if os.name == "nt" else "cdll")
    with mock.patch.object(loader, "LoadLibrary", load), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from skcuda import cublas
    return cublas


class Cublas:
    def __init__(self) -> None:
        os.environ.pop("NVIDIA_TF32_OVERRIDE", None)  # it would change what the baseline computes
        try:
            self._api = _import_cublas()
        except (ImportError, OSError, RuntimeError) as error:
            raise Unavailable(f"cuBLAS cannot be loaded: {str(error).splitlines()[0]}") from None
        self._handle = self._api.cublasCreate()
        self._workspaces: dict[int, int] = {}
        number = int(self._api.cublasGetVersion(self._handle))
        self.version = f"{number // 10000}.{number // 100 % 100}.{number % 100}"

    def _use_stream(self, stream_handle: int) -> None:
        """Without a workspace of ours, cuBLAS may put allocations into the graph, where they would be timed."""
        if stream_handle not in self._workspaces:
            self._workspaces[stream_handle] = int(checked(driver.cuMemAlloc(WORKSPACE_BYTES)))
        self._api.cublasSetStream(self._handle, stream_handle)  # which drops the workspace
        workspace = ctypes.c_void_p(self._workspaces[stream_handle]), ctypes.c_size_t(WORKSPACE_BYTES)
        self._api.cublasCheckStatus(
            self._api._libcublas.cublasSetWorkspace_v2(ctypes.c_void_p(self._handle), *workspace)
        )

    def run(self, call: Call, addresses: Mapping[str, int], stream_handle: int) -> None:
        """cuBLAS is column-major, so it is asked for the transpose: C' = B' * A'."""
        api, handle, problem = self._api, self._handle, call.problem
        self._use_stream(stream_handle)
        api.cublasCheckStatus(api._libcublas.cublasSetMathMode(ctypes.c_void_p(handle), MATH_MODES[call.routine]))
        a, b, c = (addresses[name] for name in "ABC")
        m, n, k, alpha, beta = problem.m, problem.n, problem.k, problem.alpha, problem.beta
        lda = max(1, problem.a.col_stride if problem.trans_a else problem.a.row_stride)
        ldb = max(1, problem.b.col_stride if problem.trans_b else problem.b.row_stride)
        ldc = problem.c.row_stride
        if problem.op == "gemv" and k > 0:  # SGEMV leaves y unscaled when A has no columns
            form = ("n", m, k) if problem.trans_a else ("t", k, m)
            api.cublasSgemv(handle, *form, alpha, a, lda, b, problem.b.row_stride, beta, c, ldc)
        else:
            forms = ("nt"[problem.trans_b], "nt"[problem.trans_a])
            api.cublasSgemm(handle, *forms, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc)
