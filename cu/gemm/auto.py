"""Plans the float32 kernel that harness/auto/ predicts to be fastest, or the highest 16-bit rung that can run."""

from pathlib import Path
from typing import Any

from harness.auto.planning import fastest_plan
from harness.plans import (
    CU,
    Device,
    Entry,
    EntryFinder,
    Plan,
    Problem,
    borrow,
    one_block_a_tile,
    read_declaration,
    with_packed_copies,
)


def _plan_of_rung(path: Path, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    def its_entry(name: str, file: Path | None = None, **defines: Any) -> Entry:
        return entry(name, file or path, **defines)

    def its_plan(taken: Problem) -> Plan:
        if not path.with_suffix(".py").exists():
            return one_block_a_tile(its_entry("matMult"), taken)
        return borrow(path.with_suffix(".py"), "plan")(taken, device, its_entry)

    return its_plan(problem) if read_declaration(path).takes_strides else with_packed_copies(problem, entry, its_plan)


def half_rung(device: Device) -> str:
    """Names the highest 16-bit rung that the card runs. On Hopper its own plan fits the tile to the shape."""
    if device.supports("sm_90a"):
        return "half_persistent"
    return "half_swizzled" if device.supports("sm_80") else "half_wmma"


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    if problem.dtype == "float32":
        return fastest_plan(problem, device, entry)
    return _plan_of_rung(CU / "half" / f"{half_rung(device)}.cu", problem, device, entry)
