"""Turns a function object into a file, since kernels run in another process."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.toolchain.cache import cached_file

_LOADER = """import pickle
import sys

sys.path += [folder for folder in {folders!r} if folder not in sys.path]
{name} = pickle.loads({pickled!r})
"""


def as_file(function: Callable[..., Any]) -> str:
    """Return `FILE.py:NAME`. A function that no import defines, such as a closure or a notebook's, is pickled."""
    name, module = getattr(function, "__name__", ""), inspect.getmodule(function)
    file = getattr(module, "__file__", None) or ""
    is_plain_module = module and module.__name__ != "__main__" and not module.__package__ and file.endswith(".py")
    if is_plain_module and getattr(module, name, None) is function:
        return f"{file}:{name}"
    try:
        pickled = importlib.import_module("cloudpickle").dumps(function)
    except Exception as error:
        raise BadInput(
            f"{name or function} cannot be sent to the worker ({error}): put it in a file, and pass 'FILE.py:FUNCTION'"
        ) from None
    name = re.sub(r"\W", "", name).replace("lambda", "function") or "function"
    text = _LOADER.format(folders=[str(Path(folder).resolve()) for folder in sys.path], name=name, pickled=pickled)
    path = cached_file("functions", "python.py", lambda path: path.write_text(text, encoding="utf-8"), text)
    return f"{path}:{name}"
