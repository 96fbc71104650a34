"""Plans the kernel that the cost model puts first. cu/auto/ has the candidates and the model."""

from pathlib import Path
from typing import Any

from harness.plans import (
    CU,
    Device,
    Entry,
    EntryFinder,
    Pass,
    Plan,
    Problem,
    borrow,
    ceil_div,
    one_block_a_tile,
    read_declaration,
    with_packed_copies,
)

fastest = borrow(CU / "auto" / "cost.py", "fastest")
in_chunks = borrow(CU / "auto" / "in_chunks.py", "in_chunks")
in_slices = borrow(CU / "auto" / "sum_slices.py", "in_slices")
one_pass, product_of = (borrow(CU / "auto" / "one_pass.py", name) for name in ("one_pass", "product_of"))


def _plan_of_rung(path: Path, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    def its_entry(name: str, file: Path | None = None, **defines: Any) -> Entry:
        return entry(name, file or path, **defines)

    def its_plan(taken: Problem) -> Plan:
        if not path.with_suffix(".py").exists():
            return one_block_a_tile(its_entry("matMult"), taken)
        return borrow(path.with_suffix(".py"), "plan")(taken, device, its_entry)

    return its_plan(problem) if read_declaration(path).takes_strides else with_packed_copies(problem, entry, its_plan)


def plan_of(candidate: Any, cut: int, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    rung = CU / "gemm" / f"{candidate.kernel}.cu"
    if candidate.kernel.startswith("split"):
        return in_chunks(problem, lambda chunk: _plan_of_rung(rung, chunk, device, entry))
    if rung.exists():
        return _plan_of_rung(rung, problem, device, entry)
    if candidate.kernel == "one_pass":
        return one_pass(candidate.macros, cut, problem, device, entry)
    kernel = entry(
        candidate.kernel, CU / "auto" / f"{candidate.kernel}.cu", **candidate.macros, **product_of(problem)[1]
    )
    tiles = candidate.tiles(problem)
    grid = (ceil_div(tiles, kernel.threads) if candidate.kernel == "tiny" else tiles * candidate.cluster, cut)

    def product(target: str, part: Problem) -> Pass:
        return Pass(kernel, grid, (product_of(part, target)[0],), starts_early=True)

    return in_slices(product, cut, problem, entry)


def half_rung(device: Device) -> str:
    """The highest that the card runs. On Hopper its own plan fits the tile to the shape."""
    if device.supports("sm_90a"):
        return "half_persistent"
    return "half_swizzled" if device.supports("sm_80") else "half_wmma"


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    if problem.dtype != "float32":
        return _plan_of_rung(CU / "half" / f"{half_rung(device)}.cu", problem, device, entry)
    is_plain = problem.batch == 1 and not problem.bias and all(layout.is_packed for layout in problem.layouts.values())
    if problem.n == 1 and is_plain:
        return _plan_of_rung(CU / "gemv" / "gemv_vectorized.cu", problem, device, entry)
    candidate, cut, _ = fastest(problem, device)
    return plan_of(candidate, cut, problem, device, entry)
