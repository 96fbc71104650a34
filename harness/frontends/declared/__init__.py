"""A file that declares its launch: in a LAUNCH line, or in a plan file beside it.

The rungs are such files, so the catalog reads them, and their planners are in harness/kernels/.
"""

from pathlib import Path

from harness.kernels.catalog import kernel_from_file


def declares_launch(path: Path) -> bool:
    return kernel_from_file(path).declares_launch
