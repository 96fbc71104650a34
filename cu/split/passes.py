"""The three passes of a split rung: pack, the rung's own product, and repair."""

from pathlib import Path

from harness.plans import Device, Entry, EntryFinder, Pass, Plan, Pointer, Problem, ceil_div, epilogue, operands

HERE = Path(__file__).parent
GRANULE, RUN_STEPS = 64, 16  # as in granule.cuh
GRANULE_BYTES = 4 * GRANULE * GRANULE


def around(
    product: Entry, blocks: int, problem: Problem, device: Device, entry: EntryFinder, *, starts_early: bool = False
) -> Plan:
    """`starts_early` is for a product that calls wait_for_earlier_kernels()."""
    lines, layout = operands(problem)
    repair = entry("repair", HERE / ("repair_wgmma.cu" if product.source.needs == "sm_90a" else "repair.cu"), **layout)
    steps = ceil_div(problem.k if problem.alpha else 0, GRANULE)
    runs, bands_of_a, bands_of_b = (
        ceil_div(steps, RUN_STEPS),
        ceil_div(problem.m, GRANULE),
        ceil_div(problem.n, GRANULE),
    )
    bands, tiles = bands_of_a + bands_of_b, repair.tiles(problem.m, problem.n)
    is_small = bands * GRANULE * runs < 4 * 16 * device.processors  # a few rounds of the usual blocks
    pack = entry("pack", HERE / "pack.cu", LINES=8) if is_small else entry("pack", HERE / "pack.cu")
    counters = 1 + 3 * tiles
    scratch = {
        "granules": bands * steps * GRANULE_BYTES,
        "runs": 4 * bands * GRANULE * runs,
        "counters": 4 * counters,
        "given up": 4 * tiles,
    }

    def packed(first_band: int, count: int) -> tuple:
        granules = Pointer("granules", first_band * steps * GRANULE_BYTES)
        return (granules, Pointer("runs", 4 * first_band * GRANULE * runs), count, steps, RUN_STEPS)

    both = (packed(0, bands_of_a), packed(bands_of_a, bands_of_b))
    original = (*lines, epilogue(problem), Pointer("counters"), Pointer("given up"))
    slots = min(scratch["granules"] // (4 * repair.tile[0] * repair.tile[1]), device.processors)  # free by then
    pack_blocks = pack.tiles(bands * GRANULE, steps * GRANULE)
    passes = (
        Pass(pack, (pack_blocks,), (*lines, *both, Pointer("counters"), counters), starts_early=True),
        Pass(product, (blocks,), (*both, original), starts_early=starts_early),
        Pass(repair, (device.processors if steps else 0,), (original, Pointer("granules"), slots), starts_early=True),
    )
    return Plan(passes, scratch)
