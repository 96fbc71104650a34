"""Runs a PyTorch model's float32 matrix products on our kernels. documents/reference/pytorch.md describes it."""

from harness.system.packages import require_modules

require_modules("torch", "torch")

from harness.torch.acceleration import Acceleration  # noqa: E402

__all__ = ["accelerate", "disable", "enable"]

_for_good = Acceleration()


def accelerate(*, force: bool = False, backend: str = "cuda") -> Acceleration:
    """A context manager, within which `mm`, `addmm`, `bmm` and `baddbmm` use our kernels where those are faster.

    `force` takes every product that they can compute. With `backend="emulator"`, tensors on the CPU are taken in place
    of those on a GPU, to try it without one. The result's `report()` says which products were taken.
    """
    return Acceleration(force, backend)


def enable(*, force: bool = False, backend: str = "cuda") -> Acceleration:
    """The same, until `disable()`. A second call with the same arguments changes nothing."""
    global _for_good
    wanted = Acceleration(force, backend)
    if not (_for_good.is_enabled and _for_good.has_arguments_of(wanted)):
        _for_good = wanted.enable()
    return _for_good


def disable() -> None:
    _for_good.disable()
