"""How a workflow says what it is doing."""

from collections.abc import Callable

# (steps done, steps in all, what is being done now)
Progress = Callable[[int, int, str], None]


def silent(done: int, total: int, doing: str) -> None:
    pass
