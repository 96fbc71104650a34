import itertools
import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from harness.compare.records import compare, comparison, has_alarm
from harness.frontends.dispatch import resolve
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.model.target import Target
from harness.records.record import Record, load_record
from harness.run.jobs import benchmark, compile_ahead
from harness.run.worker import Worker
from harness.system.threads import in_parallel

RECORDED = Path(__file__).parent.parent / "recorded" / "compare"
UNCHANGED = sorted(RECORDED.glob("unchanged-*.json"))


def result(ms=1.0, kernel="mine", status="pass", **fields):
    return Result(kernel, 64, 64, 64, status, **{"median_ms": ms, "spread": 0.001, "trials": 5, **fields})


def record(*results, **environment):
    return Record({"card": "H100", "flags": ["--mode=release"], **environment}, results)


def verdicts(old, new):
    return [comparison(row).verdict for row in compare(record(*old), record(*new)).results]


def warnings(old, new):
    return "\n".join(compare(old, new).environment["compare"]["warnings"])


@pytest.mark.parametrize(
    ("old", "new", "verdict", "alarm"),
    [
        (result(), result(1.015), "same", False),
        (result(), result(1.05), "slower", True),
        (result(1.05), result(), "faster", False),
        (result(), result(1.05, spread=0.1), "same", False),
        (result(), result(1.05, spread=0.1, trials=400), "slower", True),
        (result(), result(1.05, spread=None, min_ms=1.0), "same", False),
        (result(), result(None, status="fail"), "new failure", True),
        (result(None, status="skipped"), result(None, status="error"), "new failure", True),
        (result(None, status="error"), result(None, status="fail"), "still failing", False),
        (result(None, status="fail"), result(), "mended", False),
        (result(None, status="fail"), result(status="unverified"), "unverified", False),
        (result(), result(0.1, status="unverified"), "unverified", False),
        (result(), result(None, status="skipped"), "skipped", False),
        (result(None), result(None), "not timed", False),
    ],
)
def test_verdict(old, new, verdict, alarm):
    assert verdicts([old], [new]) == [verdict]
    assert has_alarm(compare(record(old), record(new))) == alarm


def test_what_is_in_one_record_is_listed_and_a_failure_there_is_new():
    new = [result(kernel="added"), result(None, "broken", "fail")]
    assert verdicts([result(kernel="gone")], new) == ["only in new", "new failure", "only in old"]
    assert "nothing was compared" in warnings(record(result(kernel="gone")), record(*new))


@pytest.mark.parametrize("setting", [{"m": 65}, {"beta": 1.0}, {"warm": True}, {"data": "relu"}, {"streams": 2}])
def test_different_settings_are_never_compared(setting):
    assert verdicts([result()], [replace(result(2), **setting)]) == ["only in new", "only in old"]


def test_rows_of_a_sweep_are_paired_by_macros_and_device():
    old = [
        result(ms, params={"BK": bk}, device=card) for ms, bk, card in ((1, "8", "a"), (2, "16", "a"), (4, "8", "b"))
    ]
    assert verdicts(old, old[::-1]) == ["same"] * 3
    assert verdicts(old[:2], [result(9, params={"BK": "32"}, device="a")]) == ["only in new", *["only in old"] * 2]


def test_a_changed_card_flag_or_macro_is_compared_with_a_warning():
    old, new = (
        record(result(device="H100")),
        record(result(2, device="T4", params={"BK": "8"}), card="T4", flags=["-G"]),
    )
    assert has_alarm(compare(old, new))
    assert warnings(old, new).splitlines() == [
        "card changed from H100 to T4",
        "flags changed from --mode=release to -G",
        "the macros of mine changed from none to BK=8",
    ]
    assert warnings(old, old) == ""


def test_recorded_runs_of_unchanged_code_raise_no_alarm():
    assert len(UNCHANGED) == 11
    for old, new in itertools.permutations(map(load_record, UNCHANGED), 2):
        assert set(comparison(each).verdict for each in compare(old, new).results) == {"same"}


def test_a_recorded_slowdown_exits_1(ladder):
    done = ladder("compare", RECORDED / "before-slowing.json", RECORDED / "slowed.json", "--json")
    slower = [
        row["kernel"] for row in json.loads(done.stdout)["results"] if row["details"]["compare"]["verdict"] == "slower"
    ]
    assert (done.returncode, slower) == (1, ["mine"])
    assert (
        ladder("compare", RECORDED / "before-slowing.json", RECORDED / "slowed.json", "--drift", "10").returncode == 0
    )


def test_bad_input_exits_2_and_loses_nothing(ladder, tmp_path):
    (tmp_path / "later.json").write_text('{"format": 2}')
    done = ladder("compare", UNCHANGED[0], "later.json")
    assert (done.returncode, "has format 2" in done.stderr) == (2, True)
    done = ladder("compare", "later.json", UNCHANGED[0], "--out", "later.json")
    assert (done.returncode, "would replace" in done.stderr) == (2, True)
    assert (tmp_path / "later.json").read_text() == '{"format": 2}'


# Each block idles for a further share of the time that it took.
SLOWED = (
    ("float sums[", "__shared__ long long t; if (!threadIdx.x) t = clock64(); float sums["),
    (
        "}\n\nLAUNCH",
        "if (!threadIdx.x) for (auto end = clock64() + (clock64() - t) / 32; clock64() < end;); }\n\nLAUNCH",
    ),
)


@pytest.mark.gpu
def test_ten_comparisons_raise_no_alarm_and_a_five_percent_slowdown_does(kernel_file):
    (same,) = resolve([str(kernel_file("warp_tiled_padded"))])
    (slowed,) = resolve([str(kernel_file("warp_tiled_padded", *SLOWED, name="slowed.cu"))])
    problem = Problem(1024, 1024, 1024)
    with ExitStack() as stack:
        runs = [(stack.enter_context(Worker(Target("cuda"))), kernel) for kernel in [same] * 11 + [slowed]]
        in_parallel(lambda run: compile_ahead(run[0], [run[1]], [problem]), runs)
        results = [benchmark(*run, problem, RunSettings(seed)) for seed, run in enumerate(runs)]
        in_parallel(lambda run: run[0].stop(), runs)
    results[-1] = replace(results[-1], kernel=same.name)
    assert [verdicts([old], [new]) for old, new in itertools.pairwise(results)] == [["same"]] * 10 + [["slower"]]
