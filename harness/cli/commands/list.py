from harness.kernels.catalog import every_kernel
from harness.kernels.kernel import Kernel
from harness.output.table import Column, table


def command() -> None:
    """Show every kernel, in the order of its ladder."""
    columns: list[Column[Kernel]] = [
        Column("rung", lambda each: f"{each.path.parent.name} {each.place or '':2}" if each.path else "", "left"),
        Column("kernel", lambda kernel: kernel.name, "left"),
        Column("needs", lambda kernel: kernel.needs, "left"),
        Column("idea", lambda kernel: kernel.summary, "left"),
    ]
    print(table(every_kernel(), columns))
