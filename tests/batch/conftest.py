from pathlib import Path

import pytest

TEXTBOOK = (Path(__file__).parent.parent / "samples" / "textbook.cu").read_text()
FLAGS = "// ladder: flags --block 16,16 --tile 16,16 --row-axis x\n"


@pytest.fixture
def submit(tmp_path):
    """Writes class/NAME/mm.cu: textbook.cu with some of its text replaced, or else the text given."""

    def write(name, *replacements, text=FLAGS + TEXTBOOK):
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / "class" / name / "mm.cu"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return f"class/{name}/mm.cu"

    return write
