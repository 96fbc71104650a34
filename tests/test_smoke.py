"""The main path through the commands. `nox -s lowest` runs it on the oldest packages that the project allows."""

from pathlib import Path

EMULATED = ["--backend", "emulator"]


def test_check_tells_a_right_kernel_from_a_wrong_one(ladder, kernel_file):
    assert ladder("new", "right").returncode == 0
    kernel_file("coalesced", ("k < K", "k < K - 1"))
    right, wrong = (ladder("check", name, "--only", "squares", *EMULATED) for name in ("right.cu", "mine.cu"))
    assert (right.returncode, "PASS: right" in right.stdout) == (0, True)
    assert (wrong.returncode, "FAIL squares" in wrong.stdout) == (1, True)


def test_a_run_is_saved_compared_and_reported(ladder):
    assert ladder("bench", "k2", "--size", "9", "--dtype", "bfloat16", "--out", "run.json", *EMULATED).returncode == 0
    assert "1 not timed" in ladder("compare", "run.json", "run.json").stdout
    timed = Path(__file__).parent / "released" / "e3bff22" / "records" / "h100-held.json"
    assert "data:image/svg" in ladder("report", "run.json", timed, "--format", "html").stdout


def test_help_version_and_a_mistyped_flag(ladder):
    assert "--dtype" in ladder("bench", "--help").stdout
    assert ladder("--version").stdout.startswith("gemm-ladder ")
    assert ladder("bench", "--sizes", "9").returncode == 2
