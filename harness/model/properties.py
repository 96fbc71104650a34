"""What `ladder check` says of a kernel, by name. documents/reference/check.md explains each."""

from dataclasses import dataclass
from typing import Literal

State = Literal["pass", "fail", "advice", "skipped", "not claimed", "not checked"]


@dataclass(frozen=True)
class Property:
    claim: str
    usual_cause: str


PROPERTIES = {
    "launch": Property("its own launch fits the kernel", "the grid, the block or the shared memory is the wrong size"),
    "finishes": Property("ends, with no crash", "a loop whose bound is never met, or a wait for what never comes"),
    "squares": Property("right on squares of whole tiles", ""),
    "rectangles": Property("right when M, N and K differ", "M, N and K are mixed up: A is MxK, B is KxN and C is MxN"),
    "edges": Property("right on sizes that cut a tile", "a guard is missing or wrong where a tile passes an edge"),
    "long": Property(
        "right on many tiles and long sides",
        "a sum is not reset for a block's next tile, a last group of tiles is mishandled, "
        "or a counter or a buffer is too small",
    ),
    "padded-rows": Property(
        "uses lda, ldb, ldc and batch strides",
        "a row's stride is its leading dimension, not its length; and a matrix's is its batch stride, not its size",
    ),
    "empty": Property("K = 0 gives beta*C", "the first tile is used before K is looked at"),
    "scalars": Property("uses alpha and beta", "the result must be alpha*sum + beta*C"),
    "beta-zero": Property("does not read C when beta is 0", "0 * NaN is NaN: branch on beta == 0, and do not read C"),
    "alpha-zero": Property("does not read A or B when alpha is 0", "BLAS asks for it: set K to 0 when alpha is 0"),
    "precision": Property("sums in full precision", "inputs or sums pass through TF32, FP16 or BF16"),
    "range": Property("right on one-signed, large and tiny data", "FP16 overflows, or subnormals are flushed to zero"),
    "non-finite": Property(
        "NaN and Inf go where they should", "a term is skipped when a factor is 0, or a stray value is multiplied by 0"
    ),
    "repeat": Property("right on every call", "state is kept between calls: a counter, a flag or a cached answer"),
    "stream": Property(
        "works on the stream it is given", "work on another stream must wait for this one, and be joined"
    ),
    "inputs": Property("leaves A and B alone", "a store goes to an input"),
    "bounds": Property("stays inside its buffers", "an index needs a guard, even if the value is never used"),
    "alignment": Property(
        "aligned accesses",
        "a vector or a fragment needs an aligned address, 16 bytes for a float4: take odd rows element by element",
    ),
    "races": Property(
        "no races",
        "a __syncthreads() or a wait for a copy is missing, after a tile is filled or before it is refilled; "
        "or two threads own one element",
    ),
    "uninitialised": Property("reads only what was written", "every element of a tile must be set; pad edges with 0"),
    "barriers": Property("all threads reach each barrier", "guard the loads and the store, not the __syncthreads()"),
    "large-index": Property("right past 2^31 elements", "row * N + col overflows an int: compute offsets in size_t"),
    "large-grid": Property(
        "right past 65,535 tiles down C",
        "grid.y ends at 65,535: walk the rows on grid.x, or use one axis",
    ),
}

# A verdict has this row too, where --require was given.
REQUIRED = "required"
ROWS = PROPERTIES | {REQUIRED: Property("meets what is required", "")}
