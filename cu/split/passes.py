"""The three passes of a split rung: pack, the rung's own product, and repair."""

from pathlib import Path

from harness.plans import Device, Entry, EntryFinder, Pass, Plan, Pointer, Problem, borrow, ceil_div, epilogue, operands

HERE = Path(__file__).parent
STRIP_ROWS = 16  # as in guard.cuh

best_tile = borrow(HERE.parent / "gemm" / "pipelined.py", "best_tile")


def around(
    product: Entry, blocks: int, problem: Problem, device: Device, entry: EntryFinder, *, starts_early: bool = False
) -> Plan:
    """`starts_early` is for a product that calls wait_for_earlier_kernels()."""
    pack = entry("pack", HERE / "pack.cu")
    side = pack.tile[0]
    lines, layout = operands(problem)
    steps = ceil_div(problem.k if problem.alpha else 0, side)
    bands = {"A": ceil_div(problem.m, side), "B": ceil_div(problem.n, side)}

    scratch = {"flags": ceil_div(problem.m, STRIP_ROWS) * bands["B"]}
    for name, count in bands.items():
        scratch[f"granules of {name}"] = count * steps * side * side * 4
        scratch[f"scales of {name}"] = count * steps * 4
    packed = [(Pointer(f"granules of {name}"), Pointer(f"scales of {name}"), bands[name], steps) for name in bands]
    original = (*lines, epilogue(problem), Pointer("flags"))

    repair = entry("repair", HERE / "repair.cu", **best_tile(problem, device), **layout)
    passes = (
        Pass(pack, (sum(bands.values()) * steps,), (*lines, *packed), starts_early=True),
        Pass(product, (blocks,), (*packed, original), starts_early=starts_early),
        Pass(repair, (repair.tiles(problem.m, problem.n),), (original,), starts_early=True),
    )
    return Plan(passes, scratch)
