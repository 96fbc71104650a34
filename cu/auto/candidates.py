"""The kernels and tiles that can solve a float32 problem on a card, and the ways in which each may cut K."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.plans import CU, Device, Macros, Problem, borrow, ceil_div, operands

_wgmma_tile = borrow(CU / "gemm" / "split_fp16_wgmma.py", "best_tile")

SHALLOW_K = 128
LONGEST_STRIDE = 2**25  # panel.cuh keeps offsets within a tile in an int
MOST_SLICED = 2**22  # elements of C
TINY = 24  # the longest side of C for `tiny`


class Candidate(NamedTuple):
    kernel: str
    macros: Macros
    tile: tuple[int, int]  # rows and columns of C
    depth: int  # along K, a turn of its loop
    together: int = 1  # blocks that an SM runs at a time
    tensor_cores: bool = True

    @property
    def name(self) -> str:
        """Under which costs.json has its times."""
        macros = (f"{name}={value}" for name, value in self.macros.items())
        return " ".join([self.kernel, "x".join(map(str, self.tile)), *macros])

    @property
    def cluster(self) -> int:
        """Blocks that share a tile."""
        return self.macros.get("CLUSTER", 1)

    def tiles(self, problem: Problem) -> int:
        return problem.batch * ceil_div(problem.m, self.tile[0]) * ceil_div(problem.n, self.tile[1])

    def cuts(self, problem: Problem, device: Device) -> set[int]:
        """For `one_pass`, stretches of stream-K, or 0 for none. For the others, numbers of slices of K."""
        tiles, turns = self.tiles(problem), ceil_div(problem.k, self.depth)
        if self.kernel == "one_pass":
            at_once = device.processors // self.cluster
            if not (left := tiles % at_once):
                return {0}
            evenly, in_slices = ceil_div(left * turns, at_once), ceil_div(turns, at_once // left)
            return {0, *(stretch for stretch in (evenly, in_slices) if stretch < turns)}
        if self.kernel not in ("thin", "direct", "tiled") or problem.batch * problem.m * problem.n > MOST_SLICED:
            return {1}
        rounds = (1, 2, self.together, *((2 * self.together,) if self.kernel == "tiled" else ()))
        blocks, most = tiles * self.cluster, problem.k // self.depth
        return {1, *(max(1, min(each * device.processors // blocks, most)) for each in rounds)}


def _thin(problem: Problem) -> Iterator[Candidate]:
    few, large = (1 if min(problem.m, problem.n) == 1 else 4), max(problem.m, problem.n)
    large_is_a = problem.m > problem.n
    along_k = operands(problem)[1]["A_IS_ALONG_K" if large_is_a else "B_IS_ALONG_K"]
    is_vast = large > 2048 or (large > 16 and large * problem.k > 2**23)
    for groups, threads in ((2, 256), (2, 1024), (8, 512), (32, 256)):
        depth = 4 * threads // groups
        # Memory is slow to deliver short runs: a warp's are short along K with many groups, and across it with few.
        if (groups > 2 and problem.k > depth) if along_k else (groups == 2 and is_vast):
            continue
        macros = {"FEW": few, "GROUPS": groups, "THREADS": threads, "LARGE_IS_A": int(large_is_a)}
        tile = (4 * groups, few) if large_is_a else (few, 4 * groups)
        yield Candidate("thin", macros, tile, depth, 1024 // threads, tensor_cores=False)


def _shallow() -> Iterator[Candidate]:
    for rows, cols, staged_k, together in ((32, 128, 16, 5), (32, 64, 32, 3), (16, 64, 64, 3), (64, 64, 16, 5)):
        macros = {"BM": rows, "BN": cols, "BK": staged_k, "MIN_BLOCKS": together}
        yield Candidate("shallow", macros, (rows, cols), 4, together, tensor_cores=False)


def _direct(device: Device) -> Iterator[Candidate]:
    for rows, cols, warps, together, cluster in (
        (16, 16, 16, 1, 1),
        (16, 16, 4, 4, 1),
        (16, 32, 16, 1, 1),
        (16, 32, 8, 2, 1),
        (16, 32, 4, 4, 1),
        (16, 32, 2, 8, 1),
        (32, 16, 16, 1, 1),
        (32, 32, 8, 1, 1),
        (32, 32, 4, 3, 1),
        (32, 32, 2, 6, 1),
        (32, 32, 1, 12, 1),
        (32, 64, 4, 2, 1),
        (32, 64, 2, 4, 1),
        (64, 32, 8, 1, 1),
        (16, 16, 8, 2, 8),
        (16, 16, 4, 4, 8),
        (32, 32, 4, 3, 2),
    ):
        macros = {"BM": rows, "BN": cols, "WARPS": warps, "MIN_BLOCKS": together}
        if cluster == 1:
            yield Candidate("direct", macros, (rows, cols), 16 * warps, together)
        elif device.supports("sm_90"):
            yield Candidate("direct", macros | {"CLUSTER": cluster}, (rows, cols), 16 * warps * cluster, together)


def _tiled() -> Iterator[Candidate]:
    for rows, cols, depth, thread_rows, thread_cols, together in (
        (128, 128, 16, 16, 8, 2),
        (64, 128, 16, 8, 8, 3),
        (128, 64, 16, 8, 8, 3),
        (64, 64, 16, 8, 4, 4),
        (32, 128, 16, 8, 4, 4),
        (128, 32, 16, 8, 4, 4),
        (16, 128, 16, 4, 4, 6),
        (128, 16, 16, 4, 4, 6),
        (32, 32, 32, 4, 4, 8),
    ):
        macros = {"BM": rows, "BN": cols, "BK": depth, "TM": thread_rows, "TN": thread_cols, "MIN_BLOCKS": together}
        yield Candidate("tiled", macros, (rows, cols), depth, together, tensor_cores=False)


def _one_pass(problem: Problem) -> Iterator[Candidate]:
    large_is_a = problem.m >= problem.n
    for small in (64, 128):
        for is_packed in (0, 1) if problem.batch == 1 else (0,):
            macros = {"SMALL": small, "LARGE_IS_A": int(large_is_a), "SMALL_IS_PACKED": is_packed}
            yield Candidate("one_pass", macros, (128, small) if large_is_a else (small, 128), 64)
    if min(problem.m, problem.n) > 64 and max(problem.m, problem.n) > 128:
        macros = {"SMALL": 128, "LARGE_IS_A": int(large_is_a), "SMALL_IS_PACKED": 0, "CLUSTER": 2}
        yield Candidate("one_pass", macros, (256, 128) if large_is_a else (128, 256), 64)


def _rungs(problem: Problem, device: Device) -> Iterator[Candidate]:
    """They have no macros here: their own plans pick the tile."""
    if min(problem.m, problem.n) >= 64:  # with fewer, it can take several times what the model says
        yield Candidate("pipelined", {}, (64, 128), 8, 3, tensor_cores=False)
    if device.supports("sm_90a"):
        yield Candidate("split_fp16_wgmma", {}, (128, _wgmma_tile(problem, device)["BN"]), 64)
    else:
        yield Candidate("split_fp16_mma", {}, (128, 128), 64)


def candidates(problem: Problem, device: Device) -> Iterator[Candidate]:
    if min(problem.m, problem.n) <= 4:
        yield from _thin(problem)
    if problem.k <= SHALLOW_K:
        yield from _shallow()
    if problem.batch > 1 and max(problem.m, problem.n) <= TINY and problem.k <= SHALLOW_K:
        yield Candidate("tiny", {}, (4, 1), 4, 1024, tensor_cores=False)
    yield from _tiled()
    if device.supports("sm_80") and problem.batch == 1:
        yield from _rungs(problem, device)
    if device.supports("sm_80") and max(problem.a.leading, problem.b.leading) < LONGEST_STRIDE:
        yield from _direct(device)
    if device.supports("sm_90a"):
        yield from _one_pass(problem)
