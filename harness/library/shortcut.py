"""`harness.gemm` on float32 tensors in one call into PyTorch's dispatcher, since Python's checks take too long."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from harness.errors import Unavailable

_NUMBERS = (float, int)
_operators: dict[type, tuple[Callable[..., Any], Callable[[], bool]]] = {}  # for torch.Tensor, once it is open


def through_shortcut(a: Any, b: Any, c: Any, bias: Any, alpha: Any, beta: Any) -> Any:
    """Returns the result, or None if the call has to take the general way, which also names any mistake in it."""
    if (found := _operators.get(tensor := type(a))) is None or type(b) is not tensor:
        return None
    operator, is_compiling = found
    if not (c is None or type(c) is tensor) or not (bias is None or type(bias) is tensor) or is_compiling():
        return None
    if type(alpha) not in _NUMBERS or type(beta) not in _NUMBERS or not (abs(alpha) < 1e38 and abs(beta) < 1e38):
        return None
    return operator(a, b, c, bias, alpha, beta)


@functools.cache
def open_shortcut(device: int, runner_address: int) -> None:
    """Enable the shortcut, after a call on that device has taken the general way. It changes no result."""
    from harness.library.torch_extension import OLDEST_TORCH, extension  # which imports PyTorch

    torch = sys.modules["torch"]
    if torch.__version__ < OLDEST_TORCH:
        return
    try:
        extension(False).ladder_set_runner(device, runner_address)
    except Unavailable as error:
        warnings.warn(f"harness.gemm will take more host time per call: {error}", stacklevel=1)
    else:
        _operators[torch.Tensor] = torch.ops.gemm_ladder.gemm.default, torch.compiler.is_compiling
