import numpy as np
import pytest

from harness.backends import staging


@pytest.mark.parametrize("count", [0, 3, 16, 17, 64, 65, 1000])
@pytest.mark.parametrize("late", [False, True])
def test_a_round_trip_holds_whenever_the_copies_happen(monkeypatch, count, late):
    monkeypatch.setattr(staging, "PIECE", 256)
    pending, device = [], np.zeros(4 * count, np.uint8)

    def wait():
        while pending:
            np.copyto(*pending.pop(0))

    def start(target, source):
        pending.append((target, source))
        if not late:
            wait()

    stage = staging.Staging(lambda size: np.empty(size, np.uint8), wait)
    sent, received = np.arange(count, dtype=np.float32), np.zeros(count, np.float32)
    stage.upload(sent, lambda part, at: start(device[at:][: len(part)], part))
    assert device.tobytes() == sent.tobytes()
    stage.download(received, lambda part, at: start(part, device[at:][: len(part)]))
    assert (received == sent).all()
