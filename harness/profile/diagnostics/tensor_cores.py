"""Diagnostics of kernels on 16-bit operands, which lead up the half ladder."""

from harness.profile.diagnostics.evidence import Diagnosis, Evidence, waste
from harness.profile.diagnostics.memory import WASTEFUL

SMALLEST_SIDE = 16  # of a tensor core's product
CUDA_CORE_LOSS, SERIAL_LOSS = 0.9, 0.33  # from the steps of the half ladder on an H100


def no_tensor_cores(evidence: Evidence) -> Diagnosis | None:
    techniques, result = [each.technique for each in evidence.profile.passes], evidence.result
    if None in techniques or any(each and each.tensor_cores for each in techniques):
        return None
    if min(result.m, result.n, result.k) < SMALLEST_SIDE or not result.problem.algebra.is_plus_times:
        return None
    return Diagnosis(
        CUDA_CORE_LOSS,
        f"It multiplies {result.dtype} on the CUDA cores: its PTX has no wmma, mma or wgmma.",
        "Multiply on the tensor cores, which take 16-bit operands at about ten times the rate, and sum in FP32.",
        rungs=("half_wmma",),
    )


def ldmatrix_conflict(evidence: Evidence) -> Diagnosis | None:
    lines = [line for line in evidence.matrix_loads if (line.traffic.ways or 0) >= WASTEFUL]
    if not lines:
        return None
    worst = max(lines, key=waste)
    return Diagnosis(
        evidence.share(lines, waste),
        f"This load of fragments conflicts {worst.traffic.ways:.3g} ways: it reads 16 bytes from each of eight rows at "
        "once, and those rows start in the same banks.",
        "Pad each row by 16 bytes, or XOR a chunk's number within its row with the row's number.",
        worst,
        ("half_swizzled",),
    )


def serial_copies(evidence: Evidence) -> Diagnosis | None:
    technique = evidence.profile.main.technique
    if not (technique and technique.serial_copies):
        return None
    return Diagnosis(
        SERIAL_LOSS,
        "A block waits for each tile to reach shared memory before it starts any product, so the two never overlap.",
        "Copy a few steps ahead with cp.async, into a ring of stages, and wait only for the oldest.",
        max(evidence.profile.lines("global", "load"), key=lambda line: line.traffic.nbytes, default=None),
        ("half_swizzled",),
    )
