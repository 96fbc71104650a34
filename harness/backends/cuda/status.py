"""The driver's statuses, as the harness's own errors."""

from typing import Any

from cuda.bindings import driver

from harness.errors import CompileError, Crash, LadderError, LaunchError, Unavailable


def _statuses(names: str) -> set[Any]:
    return {getattr(driver.CUresult, f"CUDA_ERROR_{name}") for name in names.split()}


_OF_THE_MACHINE = _statuses(
    "NOT_INITIALIZED DEINITIALIZED NO_DEVICE DEVICE_UNAVAILABLE INVALID_IMAGE NO_BINARY_FOR_GPU "
    "UNSUPPORTED_PTX_VERSION ECC_UNCORRECTABLE NVLINK_UNCORRECTABLE OPERATING_SYSTEM "
    "SYSTEM_NOT_READY SYSTEM_DRIVER_MISMATCH"
)
_REFUSED_LAUNCH = _statuses("INVALID_VALUE LAUNCH_OUT_OF_RESOURCES INVALID_CLUSTER_SIZE")  # the context is still usable


def _error(status: Any) -> LadderError:
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return Unavailable("the GPU is out of memory")
    cause = f"{(driver.cuGetErrorString(status)[1] or b'').decode()} ({status.name})"
    if status in _OF_THE_MACHINE:
        return Unavailable(f"the GPU or its driver fails: {cause}")
    return LaunchError(f"cannot be launched: {cause}") if status in _REFUSED_LAUNCH else Crash(f"crashed: {cause}")


def checked(returned: tuple[Any, ...]) -> Any:
    """Raise for a failed cuda-bindings call, or return its first result. Such calls return a status first."""
    if returned[0] != driver.CUresult.CUDA_SUCCESS:
        raise _error(returned[0])
    return returned[1] if len(returned) > 1 else None


def looked_up(returned: tuple[Any, ...], if_missing: str) -> Any:
    """Check the look-up of a symbol in a module, and raise CompileError if it is missing."""
    if returned[0] == driver.CUresult.CUDA_ERROR_NOT_FOUND:
        raise CompileError(if_missing)
    return checked(returned)
