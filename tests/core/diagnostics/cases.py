"""For each diagnostic, a kernel that raises it and a mended twin that does not."""

from dataclasses import dataclass
from pathlib import Path

from harness.data.catalog import resolve
from harness.data.problem import Problem

KERNELS = Path(__file__).parent / "kernels"


@dataclass(frozen=True)
class Pair:
    file: str
    problem: Problem
    flawed: dict
    mended: dict

    def kernels(self):
        (kernel,) = resolve([str(KERNELS / self.file)])
        return kernel.with_params(self.flawed), kernel.with_params(self.mended)


def _switched(file, problem):
    return Pair(file, problem, {"MENDED": "0"}, {"MENDED": "1"})


PAIRS = {
    "uncoalesced-global": _switched("uncoalesced_global.cu", Problem(512, 512, 128)),
    "bank-conflict": _switched("bank_conflict.cu", Problem(512, 512, 128)),
    "divergence": _switched("divergence.cu", Problem(512, 512, 128)),
    "local-memory": _switched("local_memory.cu", Problem(1024, 1024, 64)),
    "low-occupancy": _switched("low_occupancy.cu", Problem(512, 512, 128)),
    "low-reuse": Pair("tiled.cu", Problem(2048, 2048, 128), {"SIDE": "1"}, {}),
    "scalar-loads": Pair("tiled.cu", Problem(2048, 2048, 128), {"WIDTH": "1"}, {}),
    "too-few-blocks": Pair("tiled.cu", Problem(512, 512, 512), {}, {"SIDE": "2"}),
    "launch-bound": _switched("launch_bound.cu", Problem(128, 128, 1024)),
}
