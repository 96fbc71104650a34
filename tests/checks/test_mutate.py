from pathlib import Path

import pytest

from harness.checks.mutants import mutants_of, written_arguments
from harness.checks.mutate import mutate
from harness.checks.scope import scope_of
from harness.errors import BadInput
from harness.frontends.dispatch import resolve
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions


def test_the_rungs_give_enough_mutants_and_every_argument_is_for_one():
    mutants = mutants_of(resolve([])[:9], CompilerOptions())
    assert len(mutants) >= 200
    assert set(written_arguments()) <= {mutant.key for mutant in mutants}
    assert all(written_arguments().values())


def test_a_mutant_that_the_checker_cannot_see_survives(emulator, textbook):
    mutants = mutants_of([textbook()], CompilerOptions())
    chosen = [next(m for m in mutants if words in m.after) for words in ("int k = 1", "false ?")]
    results = mutate(emulator, chosen, RunSettings(), scope_of([], ["squares"]))
    assert [result.details["mutant"]["outcome"] for result in results] == ["caught", "survived"]


def test_mutants_of_a_wrong_kernel_show_nothing(emulator, textbook):
    mutants = mutants_of([textbook(("sum = 0", "sum = 1"))], CompilerOptions())
    with pytest.raises(BadInput, match="itself does not pass"):
        mutate(emulator, mutants[:1], RunSettings(), scope_of([], ["squares"]))


@pytest.mark.parametrize("operator", ["weaken a barrier", "keep state", "narrow an index", "special-case a scalar"])
def test_a_subtle_kind_is_caught(emulator, textbook, operator):
    chosen = [each for each in mutants_of([textbook()], CompilerOptions()) if each.operator == operator][:1]
    (result,) = mutate(emulator, chosen, RunSettings(seed=1), scope_of([], []))
    assert result.details["mutant"]["outcome"] == "caught"


def test_tensor_core_kernels_have_their_waits_and_fragments_mutated(launched):
    mutants = mutants_of([launched(Path(__file__).parent.parent / "samples" / "mma.cu")], CompilerOptions())
    changes = {(each.operator, word) for each in mutants for word in ("wait_all", ".trans") if word in each.before}
    assert changes == {("drop a barrier", "wait_all"), ("transpose a fragment", ".trans")}
