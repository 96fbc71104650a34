from harness.system.paths import CU


def test_every_rung_is_listed_from_the_bottom_up(ladder):
    words = ladder("list").stdout.split()
    assert {path.stem for path in (CU / "gemm").glob("*.cu")} <= set(words)
    assert words.index("naive") < words.index("coalesced") < words.index("warp_tiled_padded") < words.index("cublas")
