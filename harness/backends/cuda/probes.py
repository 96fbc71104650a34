"""The kernels that show what a card can do at most."""

from dataclasses import dataclass

from harness.model.device import Device
from harness.model.plan import Entry, Pass, Plan, Pointer
from harness.model.source import Source
from harness.system.paths import SUPPORT

ANY_CARD, _HOPPER = Source(SUPPORT / "ceilings.cu"), Source(SUPPORT / "ceiling_wgmma.cu", needs="sm_90a")
WORD = 0x3F9E3779  # what their buffer is filled with


@dataclass(frozen=True)
class Probe:
    source: Source
    entry: str
    needs: str
    rounds: int
    factor: float  # from what the kernel's tile counts to FLOPs or bytes

    def plan(self, entry: Entry, device: Device, read_bytes: int) -> tuple[Plan, int, float]:
        """Return one launch on a buffer "data", that buffer's bytes, and the launch's FLOPs or bytes."""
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
