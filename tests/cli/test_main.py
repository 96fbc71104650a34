"""Starting and stopping."""

import os
import re
import shlex
import signal

import pytest

from harness.system.paths import PACKAGE


@pytest.mark.parametrize("module", ["numpy", "typer", "harness.cli.commands.tune"])
def test_ctrl_c_while_a_package_loads_leaves_no_traceback(ladder, tmp_path, module):
    (tmp_path / "sitecustomize.py").write_text(
        "import signal, sys\n"
        "class Interrupting:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name == {module!r}: signal.raise_signal(signal.SIGINT)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.meta_path.insert(0, Interrupting())\n"
    )
    done = ladder("list", PYTHONPATH=os.pathsep.join([str(tmp_path), str(PACKAGE.parent)]))
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, "", "")


def test_ctrl_c_cannot_reach_a_worker(emulator):
    assert emulator.device and os.getpgid(emulator._process.pid) != os.getpgid(0)


def test_a_repeat_line_keeps_a_dash_from_being_a_flag(ladder, kernel_file):
    kernel_file("coalesced", ("k < K", "k < K - 1"), name="-a.cu")
    printed = ladder("check", "./-a.cu", "--only", "squares", "--backend", "emulator").stdout
    _, *repeat = shlex.split(re.search("Repeat: (.*)", printed)[1])
    assert "FAIL squares" in ladder(*repeat).stdout


def test_a_record_nested_too_deep_is_refused(ladder, tmp_path):
    (tmp_path / "r.json").write_text(
        '{"format": 1, "results": [], "environment": {"a": ' + "[" * 900 + "]" * 900 + "}}"
    )
    assert [
        ladder(*words).returncode for words in (["report", "r.json"], ["compare", "r.json", "r.json", "--json"])
    ] == [2, 2]
