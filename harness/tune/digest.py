"""The digest in a journal's name: of all that a time depends on, so an edited kernel or a new driver starts afresh."""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path

from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.source import CompilerOptions

# Some of our files have been edited since journals were stored, in ways that leave every kernel's machine code as it
# was. This holds their earlier text, under the SHA-256 of the present one, so that those journals keep their names.
# A header that such a file has come to include has an empty text.
EARLIER_TEXTS = Path(__file__).with_name("earlier_texts.zip")
# Of Problem. They are likewise left out while they have their defaults.
_LATER_FIELDS = ("c_dtype", "batch", "batch_strides", "trans_c", "bias")


def _texts(paths: Iterable[Path]) -> Iterator[bytes]:
    with zipfile.ZipFile(EARLIER_TEXTS) as earlier:
        for text in map(Path.read_bytes, paths):
            if (name := hashlib.sha256(text).hexdigest()) not in earlier.namelist():
                yield text
            elif earlier_text := earlier.read(name):
                yield earlier_text


def _shape(problem: Problem) -> str:
    values = vars(replace(problem, alpha=1.0, beta=0.0))
    names = [f.name for f in fields(problem) if f.name not in _LATER_FIELDS or values[f.name] != f.default]
    return f"Problem({', '.join(f'{name}={values[name]!r}' for name in names)})"


def digest(kernel: Kernel, options: CompilerOptions, device: Device, problem: Problem) -> str:
    machine = map(repr, (options.as_flags(), device.name, sorted(device.versions.items())))
    facts = f"({', '.join([kernel.planner.fingerprint(), *machine, _shape(problem)])})"
    return hashlib.sha256(b"\0".join([facts.encode(), *_texts(kernel.files(options))])).hexdigest()[:16]
