"""Faults from public bug reports, each planted in textbook.cu: (the properties that must fail, words, edits)."""

STORE = "*c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;"
START = "float sum = 0;"
LOAD_A = "A[row * K + k0 + tx]"
GUARD_A = "row < M && k0 + tx < K ?"
FILLED, USED = "__syncthreads();  // filled", "__syncthreads();  // used"
GLOBALS = "#define TILE 16"

VALUES = {
    "nan": ({"squares"}, "is nan", [(STORE, '*c = nanf("");')]),
    "zeros": ({"squares"}, "all zeros", [(STORE, "*c = 0;")]),
    "nothing": ({"squares"}, "nothing is written", [(STORE, "")]),
    "one_element": ({"squares"}, "C[37, 21] is", [(START, "float sum = row == 37 && col == 21 ? 0.01f : 0;")]),
    "dropped_tail": ({"edges"}, "tail of K", [("k0 < K;", "k0 + TILE <= K;")]),
    "alpha_ignored": ({"scalars"}, "alpha is ignored", [(STORE, "*c = beta == 0 ? sum : sum + beta * *c;")]),
    "beta_ignored": ({"scalars"}, "beta is ignored", [(STORE, "*c = alpha * sum;")]),
    "scalars_swapped": ({"scalars"}, "swapped", [(STORE, "*c = beta == 0 ? alpha * sum : beta * sum + alpha * *c;")]),
    "squares_only": ({"rectangles"}, "when N = K", [(LOAD_A, "A[(row * N + k0 + tx) % (M * K)]")]),
    "multiples_only": (
        {"edges"},
        "never written",
        [("if (row < M && col < N)", "if (row < M / TILE * TILE && col < N)")],
    ),
    "axes_swapped": (
        {"rectangles"},
        "x and y are swapped",
        [("blockIdx.x", "BY"), ("blockIdx.y", "blockIdx.x"), ("BY", "blockIdx.y")],
    ),
    "reads_c": ({"beta-zero"}, "it reads C although beta is 0", [(STORE, "*c = alpha * sum + beta * *c;")]),
    "tf32": (
        {"precision"},
        "rounded to fewer bits",
        [(LOAD_A, f"__uint_as_float(__float_as_uint({LOAD_A}) + 0x1000 & 0xffffe000)")],
    ),
    "fp16": ({"precision"}, "rounded to fewer bits", [(LOAD_A, f"__half2float(__float2half({LOAD_A}))")]),
    "clamped": ({"range", "non-finite"}, "large data", [(STORE, f"sum = fminf(sum, 65504); {STORE}")]),
    "skips_zeros": ({"non-finite"}, "should be nan", [("k++) sum", "k++) if (As[ty][k] != 0) sum")]),
    "first_call_only": (
        {"repeat"},
        "second call",
        [(GLOBALS, f"{GLOBALS}\n__device__ int writes;"), (STORE, f"if (atomicAdd(&writes, 1) < M * N) {STORE}")],
    ),
    "first_call_wrong": (
        {"repeat"},
        "on the first call",
        [(GLOBALS, f"{GLOBALS}\n__device__ int writes;"), (STORE, f"if (atomicAdd(&writes, 1)) {STORE}")],
    ),
    "cached_answer": (
        {"repeat"},
        "new inputs",
        [
            (GLOBALS, f"{GLOBALS}\n__device__ float kept[4096];"),
            (STORE, f"if (M * N == 4096) {{ float& k = kept[row * N + col]; sum = k = k ? k : sum; }} {STORE}"),
        ],
    ),
}

# Also: the tool of compute-sanitizer that sees it, if any can.
MEMORY = {
    "overwrites_input": ({"inputs"}, "A", [(STORE, f"{STORE} if (K && col == 0) ((float*)A)[row * K] = 0;")], None),
    "writes_past_c": ({"bounds"}, "C[", [(STORE, f"{STORE} if (row + col == 0) C[(size_t)M * N] = 0;")], "memcheck"),
    "writes_before_c": ({"bounds"}, "C[-1]", [(STORE, f"{STORE} if (row + col == 0) C[-1] = 0;")], "memcheck"),
    "reads_past_a": (
        {"bounds"},
        "reads 4 bytes at A[",
        [(f"{GUARD_A} {LOAD_A} : 0", f"k0 + tx < K ? *(volatile const float*)&{LOAD_A} : 0")],
        "memcheck",
    ),
    "unused_read": ({"bounds"}, "at B[", [(START, f"{START} float unused = B[(size_t)K * N];")], None),
    "shared_overrun": (
        {"bounds"},
        "(shared)",
        [(FILLED, f"{FILLED}\n(void)*(volatile float*)(&Bs[ty][tx] + 600);")],
        "memcheck",
    ),
    "misaligned": (
        {"alignment"},
        "no multiple of 16",
        [
            (
                START,
                f"{START} if (row < M && K > 3) {{ float4 q = *(const float4*)&A[row * K]; "
                "sum = q.x + q.y + q.z + q.w > 1e30f; }",
            )
        ],
        "memcheck",
    ),
    "first_barrier": ({"races"}, "no barrier between", [(FILLED, "")], "racecheck"),
    "second_barrier": ({"races"}, "no barrier between", [(USED, "")], "racecheck"),
    "unwritten_shared": (
        {"uninitialised"},
        "nothing has written",
        [(START, f"{START} __shared__ int is_stale; if (is_stale == 0) sum = 1;")],
        None,
    ),
    "skipped_barrier": (
        {"barriers"},
        "skips it",
        [("if (row < M && col < N)", "if (tx < 8) __syncthreads();\nif (row < M && col < N)")],
        None,
    ),
    "divergent_barrier": (
        {"barriers"},
        "waits at",
        [(USED, f"if (tx < 8) {USED}\nelse __syncthreads();")],
        "synccheck",
    ),
}
