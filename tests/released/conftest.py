import shutil
from pathlib import Path

import pytest


@pytest.fixture
def files(tmp_path):
    """The user's folder, as they left it."""
    return shutil.copytree(Path(__file__).parent / "files", tmp_path, dirs_exist_ok=True)
