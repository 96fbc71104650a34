"""The search, the finals and the journal, on a stand-in for a card whose times and clock the test sets."""

import time
from collections import Counter
from dataclasses import replace

import pytest

from harness.errors import CompileError, Hang, Unavailable
from harness.frontends.dispatch import resolve
from harness.kernels.catalog import kernel_from_file
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.model.target import Target
from harness.tune.digest import compiled_digest
from harness.tune.journal import FOLDER, load_journal
from harness.tune.screening import Builds, find_refusals, screen
from harness.tune.space import spaces
from harness.tune.sweep import SearchLimits
from harness.tune.tuner import tune, tune_status, tuned

PROBLEM = Problem(64, 64, 64)
(K4,) = resolve(["k4"])  # 24 configurations; the default is (64, 4)
NEIGHBOURS = {(32, 4), (128, 4), (64, 2), (64, 8)}


def point(thing):
    return tuple(map(int, thing.params.values()))


def bowl(side, tts):
    """Fastest at (16, 1)."""
    return 1 + 0.05 * (abs(side.bit_length() - 5) + 1.1 * (tts.bit_length() - 1))


class Card:
    """A run takes one second. `odd` gives outcomes by (point, is a final): milliseconds, a status or an error.

    `code` stands for what a configuration compiles to.
    """

    target, now = Target(), 0.0

    def __init__(self, odd=(), name="a card", code=point):
        self.odd, self.device, self.runs = dict(odd), Device("cuda", name, 2**33), []
        self.code = code

    def call(self, function, kernel, problem, settings=None):
        if function is find_refusals:
            return [CompileError("too wide") if point(each) == (256, 1) else None for each in kernel]
        if function is compiled_digest:
            return f"{self.code(kernel)} on {self.device.name}"
        turn = (point(kernel), function is not screen)
        outcome = self.odd.get(turn) or bowl(*turn[0], *[1] * (2 - len(turn[0])))
        if isinstance(outcome, BaseException):
            raise outcome
        self.runs.append(turn)
        Card.now += 1
        if outcome == "fail":
            return kernel.result(problem, settings, self.device.name, "fail", reason="wrong")
        return kernel.result(problem, settings, self.device.name, "pass", median_ms=outcome)

    @property
    def swept(self):
        return [where for where, final in self.runs if not final]


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(time, "monotonic", lambda: Card.now)


def run(*cards, kernel=K4, problems=(PROBLEM,), settings=None, **limits):
    return tune(
        [Builds(card, 1) for card in cards],
        spaces([kernel], {}, CompilerOptions()),
        problems,
        settings or RunSettings(),
        SearchLimits(**limits),
    )


def marked(tuning, mark):
    return [point(result) for result in tuning.results if result.details["tune"][mark]]


def test_every_configuration_is_tried_once_and_the_fastest_wins():
    tuning = run(card := Card())
    assert len(card.swept) == len(set(card.swept)) == 23
    assert (marked(tuning, "winner"), marked(tuning, "default")) == ([(16, 1)], [(64, 4)])
    (impossible,) = (result for result in tuning.results if result.status != "pass")
    assert (impossible.status, impossible.reason, marked(tuning, "impossible")) == ("skipped", "too wide", [(256, 1)])
    finals = Counter(where for where, final in card.runs if final)
    assert finals == dict.fromkeys(marked(tuning, "finalist"), 3)
    assert {(16, 1), (64, 4)} < set(finals)
    assert tune_status(tuning.results) == 0


def test_a_lucky_sample_does_not_win():
    tuning = run(Card({((256, 8), False): 0.9}))
    assert marked(tuning, "winner") == [(16, 1)]
    (lucky,) = (result for result in tuning.results if point(result) == (256, 8))
    assert (lucky.details["tune"]["sweep_ms"], lucky.median_ms) == (0.9, bowl(256, 8))


def test_a_very_lucky_sample_does_not_keep_the_others_out_of_the_finals():
    assert marked(run(Card({((256, 8), False): 0.1})), "winner") == [(16, 1)]


@pytest.mark.parametrize("final", [False, True])
def test_a_wrong_configuration_never_wins_and_sets_the_status(final):
    tuning = run(card := Card({((16, 1), final): "fail"}))
    assert marked(tuning, "winner") in ([(8, 1)], [(32, 1)])
    assert point(tuned(card, K4, PROBLEM, RunSettings())) in [(8, 1), (32, 1)]
    assert tune_status(tuning.results) == 1


def test_quick_is_the_default_and_its_neighbours():
    run(card := Card(), quick=True)
    assert (card.swept[0], set(card.swept[1:])) == ((64, 4), NEIGHBOURS)


def test_a_limited_search_walks_towards_the_fastest():
    tuning = run(card := Card(), most_runs=14)
    assert (len(card.swept), marked(tuning, "winner")) == (14, [(16, 1)])


def test_a_budget_is_kept_and_shared_and_the_next_run_goes_on():
    problems, start = [PROBLEM, Problem(32, 32, 32)], Card.now
    tuning = run(first := Card(), problems=problems, budget=40)
    assert Card.now - start <= 40 + 6  # a round of finals is finished once begun
    assert (first.swept[0], set(first.swept[1:5])) == ((64, 4), NEIGHBOURS)
    assert tuning.left > 0
    assert len(marked(tuning, "winner")) == 2
    assert run(second := Card(), problems=problems).left == 0
    assert len(first.swept) + len(second.swept) == 2 * 23


def test_the_least_budget_still_gets_somewhere():
    counts = [len(run(Card(), problems=[PROBLEM, Problem(32, 32, 32)], budget=1e-3).results) for _ in range(3)]
    assert counts == [1, 2, 3]


def test_nothing_is_lost_to_an_interruption_or_a_torn_line():
    with pytest.raises(KeyboardInterrupt):
        run(first := Card({((16, 1), False): KeyboardInterrupt()}))
    (journal,) = FOLDER.iterdir()
    journal.write_bytes(journal.read_bytes() + b'\n[]\n\xff\n{"result": {"kernel": "k')
    tuning = run(second := Card())
    assert sorted(first.swept + second.swept) == sorted(set(first.swept + second.swept))
    assert (len(tuning.results), marked(tuning, "winner")) == (24, [(16, 1)])
    third = Card()
    assert run(third).results == tuning.results
    assert third.runs == []
    run(third, fresh=True)
    assert len(third.swept) == 23


def test_what_may_have_changed_is_tried_again():
    run(Card({((8, 1), False): Hang("hung"), ((8, 2), False): Unavailable("out of memory")}))
    run(same := Card())
    run(patient := Card(), settings=RunSettings(timeout=99))
    assert (same.swept, patient.swept) == ([(8, 2)], [(8, 1)])


def test_winners_belong_to_one_card_shape_and_source(kernel_file):
    def winner(kernel, card, problem=PROBLEM):
        found = tuned(card, kernel, problem, RunSettings())
        return found and point(found)

    kernel = kernel_from_file(kernel_file("shared_mem"))
    one, other = Card(), Card({((8,), False): 0.5, ((8,), True): 0.5}, "another card")
    run(one, other, kernel=kernel)
    assert (winner(kernel, one), winner(kernel, other)) == ((16,), (8,))
    assert winner(kernel, one, replace(PROBLEM, beta=1)) == (16,)
    assert winner(kernel.with_params({"TILE": "32"}), one) == (32,)
    assert winner(kernel, one, Problem(64, 64, 65)) is None
    edited = kernel_from_file(kernel_file("shared_mem", ("sum = 0", "sum = 0.f")))
    assert (winner(edited, one), winner(edited, Card(code=lambda _: "other"))) == ((16,), None)


@pytest.fixture
def edited(tmp_path):
    """Gives a copy of k4 with this text at its end."""

    def write(more):
        (tmp_path / "mine.cu").write_text(K4.path.read_text().replace("../include/", "") + more)
        return kernel_from_file(tmp_path / "mine.cu")

    return write


def test_a_new_comment_costs_neither_a_run_nor_a_compilation(edited):
    before = run(Card(), kernel=edited(""))
    assert run(card := Card(code=None), kernel=edited("\n// New.\n")).results == before.results
    assert card.runs == []


def test_after_an_edit_only_what_compiles_differently_runs_again(edited):
    run(Card(), kernel=edited(""))
    card = Card({((8, 2), False): "fail"}, code=lambda kernel: "other" if point(kernel) == (8, 2) else point(kernel))
    tuning = run(card, kernel=edited("typedef int unused;"))
    assert (card.swept, tuning.resumed, tune_status(tuning.results)) == ([(8, 2)], 22, 1)
    run(card := Card(), kernel=edited("typedef int other;"), fresh=True)
    assert (card.swept[0], len(card.swept)) == ((64, 4), 23)


def test_after_an_edit_the_earlier_best_come_first_and_are_timed_again(edited):
    run(Card(), kernel=edited(""))
    card = Card({((16, 1), False): 9}, code=lambda _: "other")
    tuning = run(card, kernel=edited("typedef int unused;"), most_runs=6)
    assert (card.swept[0], card.swept[5], tuning.resumed) == ((16, 1), (64, 4), 0)
    assert marked(tuning, "winner") in ([(8, 1)], [(32, 1)])


def test_a_journal_reads_as_a_record():
    run(Card())
    record = load_journal(*FOLDER.iterdir())
    assert (len(record.results), marked(record, "winner"), record.environment) == (24, [(16, 1)], {"card": "a card"})
