"""What `ladder bench` prints."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from harness.data.record import Record
from harness.data.result import Result
from harness.output.table import Column, byte_count, number, significant, table


def banner(environment: Mapping[str, Any]) -> str:
    card = str(environment["card"])
    facts = [environment.get("architecture")]
    if environment.get("architecture"):
        facts += [f"{environment['processors']} SMs", f"{environment['memory_bytes'] / 2**30:.0f} GiB free"]
    labels = {"driver": "driver ", "toolkit": "CUDA ", "cublas": "cuBLAS ", "compiler": ""}
    facts += [f"{label}{environment[key]}" for key, label in labels.items() if key in environment]
    return f"On {card}: {', '.join(filter(None, facts))}"


def label(result: Result) -> str:
    params = " ".join(f"{name}={value}" for name, value in result.params.items())
    return f"{result.kernel} [{params}]" if params else result.kernel


def verdict(result: Result) -> str:
    if result.status == "pass":
        return "pass (sampled)" if result.sampled else "pass"
    return result.status.upper() if result.status in ("fail", "error") else result.status


def by_setting(results: Sequence[Result]) -> list[list[Result]]:
    groups: dict[object, list[Result]] = {}
    for result in results:
        groups.setdefault(result.setting, []).append(result)
    return list(groups.values())


def heading(group: Sequence[Result]) -> str:
    first = group[0]
    cache = ", warm L2" if first.warm else ", cold L2"
    timed = any(result.conditions or result.vs_cublas for result in group)
    return f"{first.op.upper()} {first.problem}, alpha {first.alpha:g}, beta {first.beta:g}, {first.data} data{cache * timed}"


def speed_up(result: Result, other: Result | None) -> str:
    if other is None or other is result or not (result.median_ms and other.median_ms):
        return ""
    return significant(other.median_ms / result.median_ms, 3, "x")


def rung_before(result: Result, group: Sequence[Result]) -> Result | None:
    """The nearest lower rung in this run."""
    lower = [other for other in group if result.place and other.place and other.place < result.place]
    return max(lower, key=lambda other: other.place or 0, default=None)


def columns(group: Sequence[Result]) -> list[Column[Result]]:
    named = {result.kernel: result for result in group}
    gemv = group[0].op == "gemv"
    return [
        Column("kernel", lambda r: label(r) + " *" * (r.tensor_cores and r.median_ms is not None), "left"),
        Column("min ms", lambda r: significant(r.min_ms)),
        Column("median ms", lambda r: significant(r.median_ms)),
        Column("spread", lambda r: number(r.spread, ".1%")),
        Column("GFLOP/s", lambda r: significant(r.gflops, 3)),
        Column("held", lambda r: significant(r.held_gflops, 3)),
        Column("GB/s", lambda r: significant(r.gb_per_s, 3) if gemv else ""),
        Column("vs cuBLAS", lambda r: significant(r.vs_cublas, 3)),
        Column("gain", lambda r: speed_up(r, rung_before(r, group))),
        Column("vs loop", lambda r: speed_up(r, named.get("cpu_loop"))),
        Column("vs NumPy", lambda r: speed_up(r, named.get("numpy"))),
        Column("scratch", lambda r: byte_count(r.scratch_bytes)),
        Column("error ratio", lambda r: number(r.error_ratio, ".3g")),
        Column("max abs diff", lambda r: number(r.max_abs_diff, ".1e")),
        Column("verdict", verdict, "left"),
    ]


def reasons(results: Sequence[Result]) -> list[str]:
    return [f"{label(r)}: {textwrap.indent(r.reason, '    ').lstrip()}" for r in results if r.reason]


def footnotes(results: Sequence[Result]) -> list[str]:
    notes = []
    if any(result.tensor_cores and result.median_ms for result in results):
        notes.append("* uses tensor cores, which cuBLAS's FP32 mode does not.")
    if any(result.sampled for result in results):
        notes.append("Sampled: some rows and columns were compared in float64, and all of C exactly on small integers.")
    if throttled := sorted({result.kernel for result in results if result.conditions.get("throttled")}):
        notes.append(f"The card throttled while timing {', '.join(throttled)}.")
    return notes


def bench_text(record: Record) -> str:
    parts = [
        "\n".join([heading(group), table(group, columns(group)), *reasons(group)])
        for group in by_setting(record.results)
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(footnotes(record.results))]))
