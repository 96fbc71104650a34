import hashlib
import zipfile
from dataclasses import replace

from harness.frontends.dispatch import resolve
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.source import CompilerOptions
from harness.system.paths import CU
from harness.tune.digest import EARLIER_TEXTS, digest


def test_each_earlier_text_stands_for_a_file_as_it_is_now():
    """After an edit that changes a kernel, its journals must start afresh: drop that file's entry."""
    with zipfile.ZipFile(EARLIER_TEXTS) as earlier:
        files = {entry.comment.decode(): entry.filename for entry in earlier.infolist()}
    assert files == {name: hashlib.sha256((CU.parent / name).read_bytes()).hexdigest() for name in files}


def test_a_new_field_of_a_problem_counts_once_it_is_set():
    problem, about = (
        Problem(4, 4, 4, dtype="float16"),
        (*resolve(["k2"]), CompilerOptions(), Device("emulator", "one", 0)),
    )
    variants = [problem, replace(problem, c_dtype="float32"), replace(problem, batch=2)]
    assert len({digest(*about, each) for each in variants}) == 3
