import shlex

import pytest

from harness.system.packages import EXTRAS, install_command
from harness.system.paths import CU, PACKAGE


def test_an_install_hint_names_what_the_extra_holds():
    declared = pytest.importorskip("tomllib").loads((CU.parent / "pyproject.toml").read_text())["project"]
    for extra in EXTRAS:
        assert shlex.split(install_command(extra).strip("`")) == [
            "pip",
            "install",
            *declared["optional-dependencies"][extra],
        ]


def test_nothing_says_to_install_from_an_index_that_lacks_the_project():
    texts = [*CU.parent.glob("*.md"), *CU.parent.glob("documents/**/*.md"), *PACKAGE.rglob("*.py")]
    assert [path for path in texts if "gemm-ladder[" in path.read_text()] == []
