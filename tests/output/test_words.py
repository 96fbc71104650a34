from harness.model.result import Result
from harness.output.words import spread


def test_one_trial_shows_no_spread():
    assert [spread(Result("k", 1, 1, 1, "pass", spread=0.0, trials=count)) for count in (1, 5)] == ["", "0.0%"]
