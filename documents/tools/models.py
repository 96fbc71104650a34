"""The predictions that the write-ups set beside their measurements."""

from documents.tools.figures import ceiling, stage


def bound(wavefronts_an_fma: float) -> float:
    """TFLOP/s. In a cycle an SM issues four FMAs, and serves one wavefront."""
    return ceiling("ladder", "fp32") / 1000 * min(1, 0.25 / wavefronts_an_fma)


def pipeline_ms(kernel: str, streams: int) -> float:
    """B goes up; then the slowest stage runs all the time, and each other one shows for a slice."""
    one_matrix = stage(kernel, "copy_in") / 2
    stages = (one_matrix, stage(kernel, "compute"), stage(kernel, "copy_out"))
    return one_matrix + max(stages) + (sum(stages) - max(stages)) / streams
