"""How a workflow says what it is doing."""

from collections.abc import Callable

# (steps done, steps in all, what is being done now)
Progress = Callable[[int, int, str], None]


def silent(done: int, total: int, doing: str) -> None:
    pass


def part_of(progress: Progress, done: int, total: int) -> Progress:
    """Report what one step is doing, under the counts of the whole."""
    return lambda _, __, doing: progress(done, total, doing)
