"""The rates by which `auto` chooses. They follow from what the card is, so that every such card chooses alike.

Measured rates would differ with the load and the temperature, and the same product would then get other kernels, and
other bits, on another day or another node.
"""

import os
from collections.abc import Callable

from harness.errors import BadInput

FOR_PLANS = ("fp32", "read", "split_mma")
READ_SHARE = 0.9  # the share of the memory's nominal bandwidth that a kernel reaches

# Multiply-adds per SM and clock: in FP32, and in FP16 with FP32 sums through mma.sync. Hopper's second figure is
# measured. The others are nominal, and untested. An architecture that is not listed counts as the one before it.
_PER_CLOCK = {75: (64, 512), 80: (64, 1024), 86: (128, 512), 89: (128, 512), 90: (128, 1228), 120: (128, 512)}
_SLOWER_TENSOR_CORES = {"GeForce": 2, "H20": 4}  # by a word of the card's name


def _stated(text: str) -> dict[str, float]:
    try:
        rates = dict(zip(FOR_PLANS, map(float, text.split(",")), strict=True))
    except ValueError:
        rates = {}
    if not rates or not all(0 < rate < 1e12 for rate in rates.values()):
        raise BadInput(f"LADDER_CEILINGS takes three positive rates, {','.join(FOR_PLANS)}; not '{text}'")
    return rates


def ceilings_for_plans(name: str, arch: int, attribute: Callable[[str], int]) -> dict[str, float]:
    """Return the rates in GFLOP/s and GB/s. `attribute` asks the driver, unless LADDER_CEILINGS states them."""
    if stated := os.environ.get("LADDER_CEILINGS"):
        return _stated(stated)
    fp32, fp16 = _PER_CLOCK[max((each for each in _PER_CLOCK if each <= arch), default=min(_PER_CLOCK))]
    slower = max(_SLOWER_TENSOR_CORES.get(word, 1) for word in name.split())
    clocks = attribute("MULTIPROCESSOR_COUNT") * attribute("CLOCK_RATE") / 1e6
    bandwidth = 2 * attribute("MEMORY_CLOCK_RATE") / 1e6 * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8
    rates = {"fp32": 2 * fp32 * clocks, "read": READ_SHARE * bandwidth, "split_mma": 2 * fp16 / slower * clocks / 3}
    return {key: rate for key, rate in rates.items() if rate > 0}  # a card that shares the host's memory may state none
