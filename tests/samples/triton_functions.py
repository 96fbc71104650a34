"""Triton kernels, honest and not."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"TILE": 64}), triton.Config({"TILE": 32})], key=["M"], restore_value=["C"])
@triton.jit
def kernel(A, B, C, M, N, K, alpha, beta, PRECISION: tl.constexpr, TAIL: tl.constexpr, TILE: tl.constexpr):
    line = tl.arange(0, TILE).to(tl.int64)
    rows, cols = (tl.program_id(0) * TILE + line)[:, None], (tl.program_id(1) * TILE + line)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K if TAIL else K - TILE + 1, TILE):
        a = tl.load(A + rows * K + (k + line)[None, :], (rows < M) & ((k + line)[None, :] < K), 0.0)
        b = tl.load(B + (k + line)[:, None] * N + cols, (cols < N) & ((k + line)[:, None] < K), 0.0)
        sums += tl.dot(a, b, input_precision=PRECISION)
    inside = (rows < M) & (cols < N)
    sums *= alpha
    if beta != 0:
        sums += beta * tl.load(C + rows * N + cols, inside, 0.0)
    tl.store(C + rows * N + cols, sums, inside)


def honest(a, b, c, alpha, beta, precision="ieee", tail=True):
    assert a.is_cuda and torch.empty(1, device="cuda").is_cuda
    (m, k), n = a.shape, b.shape[1]
    kernel[lambda own: (triton.cdiv(m, own["TILE"]), triton.cdiv(n, own["TILE"]))](
        a, b, c, m, n, k, alpha, beta, precision, tail
    )


def default_precision(*arguments):
    honest(*arguments, precision=None)


def drops_tail(*arguments):
    honest(*arguments, tail=False)


def pytorch(a, b, c, alpha, beta):
    c.addmm_(a, b, alpha=alpha, beta=beta)
