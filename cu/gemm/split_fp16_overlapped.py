"""`split_fp16_wgmma`'s plan, with a first pass that packs only the head of a queue of granules."""

from dataclasses import replace

from harness.plans import CU, Device, Entry, EntryFinder, Pass, Plan, Pointer, Problem, borrow, ceil_div

whole_pack_first, best_tile = (borrow(CU / "gemm" / "split_fp16_wgmma.py", name) for name in ("plan", "best_tile"))

GRANULE, STRIPE = 64, 12  # as in split_fp16_wgmma.cu
HEAD_STEPS = 16  # LONGEST_CROSS in sums.cuh: a consumer wants that many scales before it starts


def first_round(problem: Problem, product: Entry, blocks: int) -> tuple[int, int]:
    """The bands of A and of B that the blocks' first tiles need. The kernel relies on none being left out."""
    tile, cluster = product.tile, product.cluster_blocks
    down, across = ceil_div(problem.m, tile[0] * cluster) * cluster, ceil_div(problem.n, tile[1])
    rows, cols = ceil_div(blocks, STRIPE * across) * STRIPE, ceil_div(blocks, min(STRIPE, down))
    return ceil_div(min(problem.m, rows * tile[0]), GRANULE), ceil_div(min(problem.n, cols * tile[1]), GRANULE)


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    plain = whole_pack_first(problem, device, entry)
    pack, product, repair = plain.passes
    first = first_round(problem, product.entry, product.grid[0])
    head, length = sum(first) * min(HEAD_STEPS, ceil_div(problem.k if problem.alpha else 0, GRANULE)), pack.grid[0]
    arguments = (*product.arguments, (*first, head, length, Pointer("next ticket")))
    pack_head = entry("pack_head", **best_tile(problem, device))
    blocks = max(head, ceil_div(length - head, pack_head.threads), 1)
    passes = (Pass(pack_head, (blocks,), arguments, starts_early=True), replace(product, arguments=arguments), repair)
    return Plan(passes, {**plain.scratch, "next ticket": 4})
