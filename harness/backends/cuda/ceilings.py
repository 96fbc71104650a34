"""The kernels that show what a card can do at most, and one quick run of them that is kept for each card."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.backends.protocol import Buffers, Launcher
from harness.errors import BadInput, KernelError, Unavailable
from harness.model.device import Device
from harness.model.plan import Entry, Pass, Plan, Pointer
from harness.model.source import Source
from harness.system.paths import SUPPORT
from harness.toolchain.cache import cached_file

ANY_CARD, _HOPPER = Source(SUPPORT / "ceilings.cu"), Source(SUPPORT / "ceiling_wgmma.cu", needs="sm_90a")
WORD = 0x3F9E3779  # what their buffer is filled with
FOR_PLANS = ("fp32", "read", "split_mma")
QUICK_READ_BYTES, QUICK_RUNS = 2**28, 8


@dataclass(frozen=True)
class Probe:
    source: Source
    entry: str
    needs: str
    rounds: int
    factor: float  # from what the kernel's tile counts to FLOPs or bytes

    def plan(self, entry: Entry, device: Device, read_bytes: int) -> tuple[Plan, int, float]:
        """One launch on a buffer "data"; that buffer's bytes; and the launch's FLOPs or bytes."""
        per_block = entry.tile[0] * entry.tile[1] * self.rounds
        if self is PROBES["read"]:
            blocks = min(read_bytes, device.memory_bytes // 4) // per_block
            nbytes = blocks * per_block
        else:
            blocks = 4 * device.processors
            nbytes = 4 * blocks * entry.block[0]
        return Plan((Pass(entry, (blocks,), (Pointer("data"), self.rounds)),)), nbytes, blocks * per_block * self.factor


# `read` is in GB/s and the others in GFLOP/s. A split FP32 product costs three FP16 ones.
PROBES = {
    "fp32": Probe(ANY_CARD, "fma_rate", "", 256, 2),
    "read": Probe(ANY_CARD, "read_rate", "", 16, 1),
    "split_mma": Probe(ANY_CARD, "mma_rate", "sm_80", 512, 2 / 3),
    "split_wgmma": Probe(_HOPPER, "wgmma_rate", "sm_90a", 256, 2 / 3),
}

Stopwatch = Callable[[Plan, Buffers], float]  # runs a plan, waits, and gives its milliseconds


def _quick_rate(stream: Launcher, stopwatch: Stopwatch, probe: Probe) -> float:
    """The best of a few runs, since others may be using the card."""
    plan, nbytes, work = probe.plan(stream.load(probe.source, probe.entry), stream.device, QUICK_READ_BYTES)
    with stream.allocate(nbytes) as data:
        data.fill(WORD)
        return work / min(stopwatch(plan, {"data": data}) for _ in range(QUICK_RUNS)) / 1e6


def _stated(text: str) -> dict[str, float]:
    try:
        rates = dict(zip(FOR_PLANS, map(float, text.split(",")), strict=True))
    except ValueError:
        rates = {}
    if not rates or not all(0 < rate < 1e12 for rate in rates.values()):
        raise BadInput(f"LADDER_CEILINGS takes three positive rates, {','.join(FOR_PLANS)}; not '{text}'")
    return rates


def ceilings_for_plans(stream: Launcher, stopwatch: Stopwatch) -> dict[str, float]:
    """Measured when a card of this name is first seen, unless LADDER_CEILINGS states them."""
    if stated := os.environ.get("LADDER_CEILINGS"):
        return _stated(stated)
    device = stream.device

    def measure(path: Path) -> None:
        probes = {name: PROBES[name] for name in FOR_PLANS if device.supports(PROBES[name].needs)}
        path.write_text(json.dumps({name: _quick_rate(stream, stopwatch, probe) for name, probe in probes.items()}))

    key = (device.name, str(device.processors), ANY_CARD.path.read_bytes())
    try:
        return json.loads(cached_file("ceilings", "rates.json", measure, *key).read_text())
    except (KernelError, Unavailable):  # the run that the user asked for will meet the same fault, and name it
        return {}
