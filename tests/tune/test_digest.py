from dataclasses import replace

import pytest

from harness.frontends.dispatch import resolve
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.source import CompilerOptions
from harness.tune.digest import bare_code, source_digest


@pytest.mark.parametrize(
    ("name", "one", "other", "is_same"),
    [
        ("a.cu", "int a;  // one\nint b;", "// Two,\n\n  int a; /* and\n three */\r\nint  b;\n", True),
        ("a.cu", "// a \\\nint b;", "", True),
        ("a.cu", "int a = 1'000; // it's one", "int a = 1'000;", True),
        ("a.cu", 'asm("a; // one");', 'asm("a; // two");', False),
        ("a.cu", 'R"(" // one)"', 'R"(" // two)"', False),
        ("a.cu", '\'"\'; f("// one");', '\'"\'; f("// two");', False),
        ("a.cu", "#define A 1\n+ 2", "#define A 1 + 2", False),
        ("a.cu", "#define A (x)", "#define A(x)", False),
        ("a.cu", "// Mine.\n // ladder: takes strides", "// Mine.", False),
        ("a.py", "a = 7  # one", "# Two.\na = 7", True),
        ("a.py", "a = 7 // 2", "a = 7 // 3", False),
        ("a.py", "a = (", "a = [", False),
    ],
)
def test_only_comments_and_layout_are_left_out(tmp_path, name, one, other, is_same):
    def code(text):
        (tmp_path / name).write_bytes(text.encode())
        return bare_code(tmp_path / name)

    assert (code(one) == code(other)) == is_same


def test_a_later_field_of_a_problem_counts_once_it_is_set():
    problem = Problem(4, 4, 4, dtype="float16")
    about = (*resolve(["k2"]), CompilerOptions(), Device("emulator", "one", 0))
    variants = [problem, replace(problem, c_dtype="float32"), replace(problem, batch=2)]
    assert len({source_digest(*about, each, bare_code) for each in variants}) == 3
