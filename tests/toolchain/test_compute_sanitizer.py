from pathlib import Path

import pytest

from harness.errors import Unavailable
from harness.toolchain.compute_sanitizer import faults_in

START = "========= COMPUTE-SANITIZER\n"


def test_a_fault_in_a_header_is_placed_in_the_kernels_own_file():
    log = START + (
        "========= Invalid __global__ read of size 16 bytes\n"
        "=========     at _Z4loadPf+0x90 in /src/a b/tile.cuh:7\n"
        "=========     by thread (1,0,0) in block (0,0,0)\n"
        "=========     Access to 0x7f0000000004 is misaligned\n"
        "=========         Device Frame: matMult+0x20 in /src/a b/mine.cu:21\n"
        "========= ERROR SUMMARY: 1 error\n"
    )
    (found,) = faults_in("memcheck", log, Path("/src/a b/mine.cu"))
    assert (found.breaks, found.place.path.name, found.place.number) == ("alignment", "mine.cu", 21)
    assert "tile.cuh:7 by thread (1,0,0)" in found.message


def test_only_a_summary_of_zero_is_clean():
    assert (
        faults_in("racecheck", START + "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)") == []
    )
    for log in (
        "",
        START,
        START + "========= Error: Device not supported.\n========= ERROR SUMMARY: 0 errors\n",
        START + "========= Error: No attachable process found.\n========= ERROR SUMMARY: 0 errors\n",
    ):
        with pytest.raises(Unavailable, match="did not run"):
            faults_in("memcheck", log)
