import re
import shlex

import pytest

from harness.errors import BadInput
from harness.frontends.dispatch import resolve
from harness.kernels.catalog import kernel_from_file, rungs
from harness.kernels.exercises import exercise_text, exercises
from harness.model.problem import Problem
from harness.model.profile import total
from harness.model.settings import RunSettings
from harness.profile.emulated import count


def test_the_first_nine_rungs_and_three_half_ones_have_one():
    assert list(exercises()) == [kernel.name for kernel in (*resolve([])[:9], *rungs("half")[:3])]
    with pytest.raises(BadInput, match="there are naive, coalesced"):
        exercise_text("pipelined")


@pytest.mark.parametrize("rung", exercises())
def test_an_exercise_compiles_and_is_wrong_or_wasteful_until_it_is_done(emulator, tmp_path, rung):
    (tmp_path / "mine.cu").write_text(exercise_text(rung))
    kernels = [kernel_from_file(tmp_path / "mine.cu"), *resolve([rung])]
    mine, solved = count(emulator, kernels, [Problem(128, 128, 64)], RunSettings())
    assert mine.status in ("fail", "pass"), mine.reason
    if mine.status == "pass":
        ours, theirs = (total(each.details.profile.passes[0].lines) for each in (mine, solved))
        assert ours.excess > theirs.excess


def test_the_commands_that_it_prints_work(ladder):
    printed = ladder("new", "mine", "--exercise", "coalesced").stdout
    check, profile = (shlex.split(line, comments=True) for line in re.findall(r"    ladder (.*)", printed))
    assert ladder(*check, "--only", "squares", "--backend", "emulator").returncode == 0
    assert "uncoalesced" in ladder(*profile, "--size", "64", "--backend", "emulator").stdout
