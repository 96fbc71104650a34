import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.errors import BadInput
from harness.system.paths import SUPPORT, as_argument


def command(name: Annotated[str, Argument(metavar="NAME", help="Writes NAME.cu. It may be a path.")]) -> None:
    """Write a working kernel to start from. An existing file is never replaced."""
    path = Path(name if name.endswith((".cu", ".cuh")) else f"{name}.cu")
    if not re.fullmatch(r"[^.\x00-\x1f][^\x00-\x1f]*", path.name) or path.stem.endswith(".py"):
        raise BadInput(f"'{name}' is no name for a CUDA file: try `ladder new my_kernel`")
    try:
        with path.open("xb") as file:
            file.write((SUPPORT / "starter.cu").read_bytes())
    except FileExistsError:
        raise BadInput(f"{path} exists: choose another name") from None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    typed = shlex.quote(as_argument(path))
    print(f"Wrote {path}. Edit it, and then:")
    for verb, question in (("check", "Is it right?"), ("bench", "How fast?"), ("profile", "Why?")):
        print(f"    ladder {verb:8}{typed}    # {question}")
