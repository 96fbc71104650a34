"""What plans and workflows may know about the device that runs kernels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness.errors import BadInput

H100_PROCESSORS = 132  # the SMs of an H100 or an H200. Without a GPU, large plans are made for so many
SHARED_BYTES = {75: 64 * 1024, 80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024}  # the most that a block may have


@dataclass(frozen=True)
class Device:
    backend: str
    name: str
    memory_bytes: int
    arch: int | None = None  # 90 for sm_90; None on a device that is no CUDA card
    processors: int = 1
    shared_bytes: int = 48 * 1024  # the most that one block may have
    block_threads: int = 1024  # likewise
    alignment: int = 256  # bytes; where a kernel's buffers start
    takes_unaligned: bool = True  # False where no caller can start a buffer anywhere else
    timed: bool = True  # False where a time would say nothing about a GPU
    shares_host_memory: bool = False
    slowest_rate: float = 5e10  # multiply-adds per second that even a naive kernel reaches; sets time limits
    largest_problem: int | None = None  # in multiply-adds
    # The side of the default problem, by what limits its operation.
    default_sizes: Mapping[str, int] = field(default_factory=lambda: {"compute": 1024, "memory": 8192})
    default_ladder: str = "gemm"  # the folder of cu/ that runs when no kernel is named
    routines: tuple[str, ...] = ()  # library calls that a plan may use
    versions: Mapping[str, str] = field(default_factory=dict)
    note: str = ""  # why this device was chosen, when the user may have hoped for another
    broken_routines: tuple[str, ...] = ()  # routines whose library is installed, and does not start
    ceilings: Mapping[str, float] = field(default_factory=dict)  # of a CUDA card: "fp32", "read" and "split_mma"

    def as_arch(self, arch: int) -> "Device":
        """Stand in for an older card: plans see its instructions and shared memory, and this one's speed."""
        if arch not in SHARED_BYTES or arch > (self.arch or arch):
            known = ", ".join(f"sm_{each}" for each in SHARED_BYTES if each <= (self.arch or each))
            raise BadInput(f"{self.name} can stand in for {known or 'no other card'}, not for sm_{arch}")
        shared_bytes = min(self.shared_bytes, SHARED_BYTES[arch])
        return replace(self, name=f"{self.name} as a stand-in for sm_{arch}", arch=arch, shared_bytes=shared_bytes)

    def starting_at(self, *offsets: int) -> "Device":
        """Lower the alignment, for matrices that start so many bytes past an aligned address."""
        return replace(self, alignment=math.gcd(self.alignment, *offsets))

    def supports(self, needs: str) -> bool:
        """Say whether it meets a need. `sm_80` means that or later; `sm_90a` means exactly that."""
        if self.arch is None or not needs:
            return True
        least = int(needs.removeprefix("sm_").removesuffix("a"))
        return self.arch == least if needs.endswith("a") else self.arch >= least
