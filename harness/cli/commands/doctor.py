import textwrap

import typer

from harness.output.table import Column, table
from harness.workflows.doctor import Finding, doctor


def command() -> None:
    """Show what this machine has, what it lacks, and how to get it."""
    findings = doctor()
    columns: list[Column[Finding]] = [
        Column("part", lambda finding: finding.what, "left"),
        Column("needed for", lambda finding: finding.needed_for, "left"),
        Column("state", lambda finding: "found" if finding.present else "MISSING", "left"),
        Column("detail", lambda finding: textwrap.fill(finding.detail, 70, break_long_words=False), "left"),
    ]
    print(table(findings, columns))
    present = {finding.what for finding in findings if finding.present}
    if "NVIDIA GPU" in present:
        print("\n`ladder bench` will verify and time kernels on the GPU.")
    elif "C++ compiler" in present:
        print("\n`ladder bench` will verify kernels in the emulator. Speed needs a GPU.")
    else:
        print("\nNo kernel can run here: that takes a GPU or a C++ compiler.")
        raise typer.Exit(3)
