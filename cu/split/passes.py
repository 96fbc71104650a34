"""The three passes of a split rung: pack, the rung's own product, and repair."""

from pathlib import Path

from harness.plans import Device, Entry, EntryFinder, Pass, Plan, Pointer, Problem, borrow, ceil_div, operands, output

HERE = Path(__file__).parent
STRIP_ROWS = 16  # as in guard.cuh

best_tile = borrow(HERE.parent / "gemm" / "pipelined.py", "best_tile")


def around(product: Entry, blocks: int, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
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
    original = (*lines, output(problem), Pointer("flags"))

    repair = entry("repair", HERE / "repair.cu", **best_tile(problem, device), **layout)
    passes = (
        Pass(pack, (sum(bands.values()) * steps,), (*lines, *packed)),
        Pass(product, (blocks,), (*packed, original)),
        Pass(repair, (repair.tiles(problem.m, problem.n),), (original,)),
    )
    return Plan(passes, scratch)
