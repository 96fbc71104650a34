import json

import pytest

from harness.model.source import CompilerOptions, Source
from harness.run.build import all_sources
from harness.system.paths import CU
from harness.toolchain.nvcc import cache_key, find_tool

needs_nvcc = pytest.mark.skipif(find_tool("nvcc") is None, reason="needs nvcc")


@needs_nvcc
def test_resources_are_reported_for_each_architecture(ladder):
    done = ladder("build", "shared_mem", "--arch", "sm_80,9.0", "--json")
    results = json.loads(done.stdout)["results"]
    assert (done.returncode, [result["device"] for result in results]) == (0, ["sm_80", "sm_90"])
    for (entry,) in (result["details"]["build"] for result in results):
        assert (entry["entry"], entry["shared_bytes"], entry["spill_bytes"]) == ("matMult", 2 * 32 * 32 * 4, 0)
        assert 16 <= entry["registers"] <= 64


@needs_nvcc
def test_an_error_has_its_line_and_an_old_architecture_is_skipped(ladder, kernel_file):
    path = kernel_file("coalesced", ("#include", "// ladder: needs sm_80\n#error planted\n#include"))
    line = path.read_text().splitlines().index("#error planted") + 1
    done = ladder("build", "mine.cu", "--arch", "sm_75,sm_90")
    assert done.returncode == 1
    assert "skipped: needs sm_80" in done.stdout and f"mine.cu:{line}" in done.stdout


@needs_nvcc
def test_the_cache_key_follows_flags_and_nested_headers(tmp_path):
    (folder := tmp_path / "include").mkdir()
    (tmp_path / "k.cu").write_text("#include <outer.h>\n")
    (folder / "outer.h").write_text('#include "inner.h"\n')
    (folder / "inner.h").write_text("// one\n")

    def key(arch=90, defines=(), **options):
        return tuple(cache_key(Source(tmp_path / "k.cu", defines), CompilerOptions((folder,), **options), arch))

    keys = [key(), key(80), key(defines=(("X", "1"),)), key(fast_math=True), key(mode="debug"), key(ccbin="cl")]
    assert key() == keys[0]
    (folder / "inner.h").write_text("// two\n")
    assert len({*keys, key()}) == len(keys) + 1


@needs_nvcc
def test_a_gemv_rung_builds(ladder):
    done = ladder("build", "gemv_naive")
    assert done.returncode == 0
    assert "matVec" in done.stdout


def test_the_default_is_every_cuda_file():
    assert sorted(kernel.path for kernel in all_sources()) == sorted(CU.rglob("*.cu"))


@pytest.mark.parametrize("arguments", [("--arch", "hopper"), ("--mode", "fast")])
def test_bad_flags_exit_2(ladder, arguments):
    done = ladder("build", *arguments)
    assert done.returncode == 2
    assert arguments[1] in done.stderr
