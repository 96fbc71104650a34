"""Measures what no kernel can pass on this card."""

from typing import NamedTuple

from harness.backends.protocol import Backend
from harness.model.plan import Pass, Plan, Pointer
from harness.model.source import Source
from harness.run import timing
from harness.system.paths import SUPPORT
from harness.system.threads import in_parallel

READ_BYTES = 2**30
LAUNCHES = 4
ANY_CARD, _HOPPER = Source(SUPPORT / "ceilings.cu"), Source(SUPPORT / "ceiling_wgmma.cu", needs="sm_90a")
WORD = 0x3F9E3779  # what the kernels' buffer is filled with


class _Microbenchmark(NamedTuple):
    source: Source
    entry: str
    needs: str
    rounds: int
    factor: float  # from what the kernel's tile counts to FLOPs or bytes


# `read` is in GB/s and the others in GFLOP/s. A split FP32 product costs three FP16 ones.
_KERNELS = {
    "fp32": _Microbenchmark(ANY_CARD, "fma_rate", "", 256, 2),
    "read": _Microbenchmark(ANY_CARD, "read_rate", "", 16, 1),
    "split_mma": _Microbenchmark(ANY_CARD, "mma_rate", "sm_80", 512, 2 / 3),
    "split_wgmma": _Microbenchmark(_HOPPER, "wgmma_rate", "sm_90a", 256, 2 / 3),
}


def _rates(backend: Backend, name: str, hold: float) -> dict[str, float]:
    kernel, device = _KERNELS[name], backend.device
    entry = backend.load(kernel.source, kernel.entry)
    per_block = entry.tile[0] * entry.tile[1] * kernel.rounds
    blocks = min(READ_BYTES, device.memory_bytes // 4) // per_block if name == "read" else 4 * device.processors
    nbytes, work = blocks * (per_block if name == "read" else 4 * entry.block[0]), blocks * per_block * kernel.factor
    plan = Plan((Pass(entry, (blocks,), (Pointer("data"), kernel.rounds)),))
    with backend.allocate(nbytes) as data, backend.record(plan, [{"data": data}] * LAUNCHES) as replay:
        data.fill(WORD)
        backend.settle()
        replay()
        times = {name: timing.measure(replay, 5).median}
        if hold:
            times[f"{name}_held"] = timing.held(replay, hold)
    return {key: LAUNCHES * work / ms / 1e6 for key, ms in times.items()}


def measure_ceilings(backend: Backend, hold: float = 0) -> dict[str, float]:
    """Measure a CUDA card's ceilings. With `hold`, each also gets a `NAME_held`, over that many seconds."""
    if backend.device.arch is None or not backend.device.timed:
        return {}
    kernels = {name: kernel for name, kernel in _KERNELS.items() if backend.device.supports(kernel.needs)}
    in_parallel(lambda kernel: backend.load(kernel.source, kernel.entry), kernels.values())
    rates = {key: rate for name in kernels for key, rate in _rates(backend, name, hold).items()}
    return rates | {key.replace("split", "half"): 3 * rate for key, rate in rates.items() if key.startswith("split")}


def measure_launch(backend: Backend) -> float:
    """Measure an empty kernel's milliseconds as every kernel's are measured, in a graph of launches."""
    plan = Plan((Pass(backend.load(ANY_CARD, "nothing"), (1,), (0,)),))
    with backend.record(plan, [{}] * timing.LAUNCHES) as replay:
        replay()
        return timing.measure(replay, 5).median / timing.LAUNCHES
