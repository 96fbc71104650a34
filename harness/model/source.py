"""What is compiled, and with which options."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.system.paths import INCLUDE, portable

Mode = Literal["release", "profile", "debug"]
Defines = tuple[tuple[str, str], ...]

WRAPPED = "ladder_wrapped"  # what the kernel of a file that declares no launch is exported as

_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_INCLUDE_LINE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class CompilerOptions:
    """The user's choices for every kernel of a run. Macros belong to a kernel, not here."""

    include_folders: tuple[Path, ...] = ()
    fast_math: bool = False
    ccbin: str | None = None
    mode: Mode = "release"

    @property
    def search_path(self) -> tuple[Path, ...]:
        return (*(folder.resolve() for folder in self.include_folders), INCLUDE)

    def as_flags(self) -> list[str]:
        """For the record."""
        flags = [f"-I{portable(folder)}" for folder in self.include_folders]
        flags += ["--fast-math"] * self.fast_math
        flags += [f"--ccbin={Path(self.ccbin).name}"] if self.ccbin else []
        return [*flags, f"--mode={self.mode}"]


@dataclass(frozen=True)
class Source:
    """One translation unit: a file, the macros before it, and generated text around it."""

    path: Path
    defines: Defines = ()
    needs: str = ""
    before: str = ""
    after: str = ""

    def text(self) -> str:
        """The file is included by its path, so that messages and profiles carry its true name and lines."""
        # A macro named like a template's parameter would ruin the template, and is meant for the launch flags.
        code = "".join(map(read_text, self.files(CompilerOptions()))) if self.is_wrapped and self.defines else ""
        first = last = ""
        for name, value in self.defines:
            if is_template_parameter(name, code):
                last += f"#define {name} {value}\n"
            else:
                first += f"#define {name} {value}\n"
        return f"{self.before}\n{first}{_included(self.path.resolve())}\n{last}{self.after}\n"

    @property
    def is_wrapped(self) -> bool:
        return WRAPPED in self.after

    def symbol(self, name: str) -> str:
        """The stem of the names under which an entry is exported."""
        return WRAPPED if self.is_wrapped else name

    def files(self, options: CompilerOptions) -> Iterator[Path]:
        """The file, and every header that it may reach outside the system's own."""
        pending = [self.path.resolve()]
        seen = set(pending)
        while pending:
            path = pending.pop()
            yield path
            for name in _INCLUDE_LINE.findall(read_text(path)):
                candidates = ((folder / name).resolve() for folder in (path.parent, *options.search_path))
                header = next((candidate for candidate in candidates if candidate.is_file()), None)
                if header and header not in seen:
                    seen.add(header)
                    pending.append(header)


def is_template_parameter(name: str, code: str) -> bool:
    return bool(re.search(rf"\btemplate\s*<[^>]*\w\s+{name}\s*[,=>]", code))


def _included(path: Path, within: tuple[Path, ...] = ()) -> str:
    """An #include line; but the text itself where a compiler could not read the file, or its name."""
    name = path.as_posix()
    if path in within or not (re.search(r'["\\]', name) or path.read_bytes().startswith(_UTF16)):
        return f'#include "{name}"' * (path not in within)
    quoted, lines = re.sub(r'(["\\])', r"\\\1", name), []
    for number, line in enumerate(read_text(path).split("\n"), start=2):
        if (header := _INCLUDE_LINE.match(line)) and (beside := path.parent / header[1]).is_file():
            line = f'{_included(beside.resolve(), (*within, path))}\n#line {number} "{quoted}"'
        lines.append(line)
    return "\n".join([f'#line 1 "{quoted}"', *lines])


def read_text(path: Path) -> str:
    """A source file as editors save it: with or without a BOM, any line ending, comments in any encoding."""
    data = path.read_bytes()
    encoding = "utf-16" if data.startswith(_UTF16) else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, errors="replace"))
