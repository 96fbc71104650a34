import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.system.threads import CORES, in_parallel, made_once


def test_calls_may_nest_and_keep_their_order():
    rows = in_parallel(lambda i: in_parallel(lambda j: (i, j), range(3)), range(4 * CORES))
    assert rows == [[(i, j) for j in range(3)] for i in range(4 * CORES)]


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda i: 1 / i, range(50))


def test_threads_that_ask_at_once_share_one_result():
    @made_once
    def slow(key):
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(slow, [0] * 4))) == 1
    assert slow(0) is not slow(1)
