"""A source as a compiler reads it: its files, and the text of its translation unit."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.model.source import CompilerOptions, Source
from harness.system.files import is_utf16, read_text

_INCLUDE_LINE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def files_of(file: Path, options: CompilerOptions | None = None) -> Iterator[Path]:
    """The file, and every header that it may reach outside the system's own."""
    search_path = (options or CompilerOptions()).search_path
    pending = [file.resolve()]
    seen = set(pending)
    while pending:
        path = pending.pop()
        yield path
        for name in _INCLUDE_LINE.findall(read_text(path)):
            candidates = ((folder / name).resolve() for folder in (path.parent, *search_path))
            header = next((candidate for candidate in candidates if candidate.is_file()), None)
            if header and header not in seen:
                seen.add(header)
                pending.append(header)


def is_template_parameter(name: str, code: str) -> bool:
    return bool(re.search(rf"\btemplate\s*<[^>]*\w\s+{name}\s*[,=>]", code))


def _included(path: Path, within: tuple[Path, ...] = ()) -> str:
    """An #include line; but the text itself where a compiler could not read the file, or its name."""
    name = path.as_posix()
    if path in within or not (re.search(r'["\\]', name) or is_utf16(path.read_bytes())):
        return "" if path in within else f'#include "{name}"'
    quoted, lines = re.sub(r'(["\\])', r"\\\1", name), []
    for number, line in enumerate(read_text(path).split("\n"), start=2):
        if (header := _INCLUDE_LINE.match(line)) and (beside := path.parent / header[1]).is_file():
            line = f'{_included(beside.resolve(), (*within, path))}\n#line {number} "{quoted}"'
        lines.append(line)
    return "\n".join([f'#line 1 "{quoted}"', *lines])


def unit_text(source: Source) -> str:
    """The file is included by its path, so that messages and profiles carry its true name and lines."""
    # A macro named like a template's parameter would ruin the template, and is meant for the launch flags.
    code = "".join(map(read_text, files_of(source.path))) if source.is_wrapped and source.defines else ""
    first = last = ""
    for name, value in source.defines:
        if is_template_parameter(name, code):
            last += f"#define {name} {value}\n"
        else:
            first += f"#define {name} {value}\n"
    return f"{source.before}\n{first}{_included(source.path.resolve())}\n{last}{source.after}\n"
