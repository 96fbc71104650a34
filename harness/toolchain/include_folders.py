"""Finds the folders that hold a file's missing headers: the -I flags that its own build would give."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.model.source import CompilerOptions
from harness.toolchain.sources import lacking_headers

_PROJECT_MARKS = (".git", "CMakeLists.txt", "Makefile")
_HEADER_FOLDERS = ("include", "includes", "inc", "common", "util", "utils", "src")
_LEVELS_UP = 3


def _needed(
    files: Sequence[Path], candidates: Sequence[Path], options: CompilerOptions, quoted_only: bool
) -> list[Path]:
    """Pick the candidates that hold a missing header. Repeat, since a header that is found may need others."""
    folders: list[Path] = []
    while candidates:
        wider = replace(options, include_folders=(*options.include_folders, *folders))
        lacking = [name for file in files for name in lacking_headers(file, wider, quoted_only)]
        having = (folder for name in lacking for folder in candidates if os.path.isfile(folder / name))
        if not (folder := next(having, None)):
            break
        folders.append(folder)
    return folders


def _up_to_project_root(folder: Path) -> list[Path]:
    """List the folder and its parents within a project, nearest first. The list is empty outside any project."""
    within: list[Path] = []
    line = [folder, *folder.parents[:_LEVELS_UP]]
    for count, top in enumerate(line, 1):
        if any(os.path.exists(top / mark) for mark in _PROJECT_MARKS):
            within = line[:count]
        if os.path.exists(top / ".git"):
            break
    return within


def project_folders(files: Sequence[Path], options: CompilerOptions) -> list[Path]:
    """Find the folders that are safe to search unasked: a project's usual ones, at or above the folder of all the
    files. One student's submission therefore never gets another's header. <math.h> is left to the system.
    """
    tops = _up_to_project_root(Path(os.path.commonpath([file.resolve().parent for file in files]))) if files else []
    usual = [[top, *(each for each in sorted(top.glob("*/")) if each.name.lower() in _HEADER_FOLDERS)] for top in tops]
    return _needed(files, [folder for level in usual for folder in level], options, quoted_only=True)


def nearby_folders(file: Path, options: CompilerOptions) -> list[Path]:
    """Find folders to propose to the user: any beside the file, or beside one of its parents."""
    tops = file.resolve().parents[:_LEVELS_UP]
    nearby = [each for top in tops for each in (top, *sorted(top.glob("[!.]*/")))]
    return _needed([file], nearby, options, quoted_only=False)
