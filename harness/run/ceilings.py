"""Measures what no kernel can pass on this card."""

from dataclasses import dataclass

from harness.backends.protocol import Backend
from harness.model.plan import Pass, Plan, Pointer
from harness.model.source import Source
from harness.run import timing
from harness.system.paths import SUPPORT
from harness.system.threads import in_parallel

_ANY_CARD, _HOPPER = Source(SUPPORT / "ceilings.cu"), Source(SUPPORT / "ceiling_wgmma.cu", needs="sm_90a")
READ_BYTES = 2**30


@dataclass(frozen=True)
class _Probe:
    source: Source
    entry: str
    needs: str
    rounds: int
    factor: float  # from what the kernel's tile counts to FLOPs or bytes


# `read` is in GB/s and the others in GFLOP/s. A split FP32 product costs three FP16 ones.
_PROBES = {
    "fp32": _Probe(_ANY_CARD, "fma_rate", "", 256, 2),
    "read": _Probe(_ANY_CARD, "read_rate", "", 16, 1),
    "split_mma": _Probe(_ANY_CARD, "mma_rate", "sm_80", 512, 2 / 3),
    "split_wgmma": _Probe(_HOPPER, "wgmma_rate", "sm_90a", 256, 2 / 3),
}


def _rates(backend: Backend, name: str, hold: float) -> dict[str, float]:
    probe, device = _PROBES[name], backend.device
    entry = backend.load(probe.source, probe.entry)
    per_block = entry.tile[0] * entry.tile[1] * probe.rounds
    if name == "read":
        blocks = min(READ_BYTES, device.memory_bytes // 4) // per_block
        nbytes = blocks * per_block
    else:
        blocks = 4 * device.processors
        nbytes = 4 * blocks * entry.block[0]
    plan = Plan((Pass(entry, (blocks,), (Pointer("data"), probe.rounds)),))
    with backend.allocate(nbytes) as data, backend.record(plan, [{"data": data}] * 4) as replay:
        data.fill(0x3F9E3779)
        backend.settle()
        replay()
        times = {name: timing.measure(replay, 5).median}
        if hold:
            times[f"{name}_held"] = timing.held(replay, hold)
    return {key: 4 * blocks * per_block * probe.factor / ms / 1e6 for key, ms in times.items()}


def measure_ceilings(backend: Backend, hold: float = 0) -> dict[str, float]:
    """With `hold`, each also has a `NAME_held`: the rate over that many seconds. Empty without a CUDA card."""
    if backend.device.arch is None:
        return {}
    probes = {name: probe for name, probe in _PROBES.items() if backend.device.supports(probe.needs)}
    in_parallel(lambda probe: backend.load(probe.source, probe.entry), probes.values())
    return {key: rate for name in probes for key, rate in _rates(backend, name, hold).items()}


def measure_launch(backend: Backend) -> float:
    """Milliseconds that an empty kernel takes, timed as every kernel is: in a graph of launches."""
    plan = Plan((Pass(backend.load(_ANY_CARD, "nothing"), (1,), (0,)),))
    with backend.record(plan, [{}] * timing.LAUNCHES) as replay:
        replay()
        return timing.measure(replay, 5).median / timing.LAUNCHES
