"""The predictions that the write-ups set beside their measurements."""

from documents.tools.figures import ceiling, record, stage


def shared_bound(wavefronts_per_fma: float) -> float:
    """The TFLOP/s that shared memory can feed. It serves one wavefront in the time of four FMAs on the CUDA cores."""
    return ceiling("ladder", "fp32") / 1000 * 0.25 / wavefronts_per_fma


def bound(wavefronts_per_fma: float) -> float:
    """The TFLOP/s that a kernel on the CUDA cores can reach, given shared memory and their own ceiling."""
    return shared_bound(max(wavefronts_per_fma, 0.25))


def half_rounds_ms() -> float:
    """Four rounds of 128 x 256 tiles on every SM, with K = 4096, at the ceiling of wgmma."""
    tiles = 4 * record("half").environment["processors"]
    return 2 * tiles * 128 * 256 * 4096 / ceiling("half", "half_wgmma") / 1e6


def pipeline_ms(kernel: str, streams: int) -> float:
    """B goes up; then the slowest stage runs all the time, and each other one shows for a slice."""
    one_matrix = stage(kernel, "copy_in") / 2
    stages = (one_matrix, stage(kernel, "compute"), stage(kernel, "copy_out"))
    return one_matrix + max(stages) + (sum(stages) - max(stages)) / streams
