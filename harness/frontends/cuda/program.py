"""A user's file and its own headers, read without being compiled."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.errors import CompileError, Unavailable
from harness.frontends.cuda.ptx_file import TENSOR_MARK, as_declarations
from harness.frontends.discovery.signature import Signature, signatures
from harness.model.source import PTX_SUFFIX, CompilerOptions
from harness.toolchain.cpp_text import WORD, split_arguments, without_directives
from harness.toolchain.cxx import find_cxx
from harness.toolchain.sources import is_template_parameter, only_own_includes, own_texts, without_definitions

_LAUNCH = re.compile(r"<< ?<(?!<)|\bcudaLaunch\w*Kernel\w*")
_TENSOR_INSTRUCTION = re.compile(r'"[^"\n]*\b(wg)?mma\.[^"\n]*"')


def _expanded(texts: Mapping[Path, str], macros: Mapping[str, str], options: CompilerOptions) -> str:
    """With macros expanded and #if decided; or as it stands, if that takes more than the file's own headers."""
    edited = {path: without_definitions(text, macros) for path, text in texts.items()}
    code = "\n".join(texts.values())
    defines = [f"-D{name}={value}" for name, value in macros.items() if not is_template_parameter(name, code)]
    with suppress(CompileError, Unavailable):
        command = ["-E", "-P", "-w", "-x", "c++", "-std=c++17", "-D__CUDACC__", "-D__NVCC__", *defines]
        code = find_cxx(options.ccbin).run([*command, only_own_includes(edited, options)]).decode(errors="replace")
    return without_directives(_TENSOR_INSTRUCTION.sub(TENSOR_MARK, code))


class Program:
    def __init__(self, path: Path, macros: Mapping[str, str], options: CompilerOptions) -> None:
        self.path, self.macros, self.options = path, macros, options
        self.texts = own_texts(path, options)
        self.is_ptx = path.suffix == PTX_SUFFIX
        self.code = as_declarations(self.texts[path]) if self.is_ptx else _expanded(self.texts, macros, options)
        self.functions = list(signatures(self.code))
        self.kernels = [function for function in self.functions if function.is_kernel]
        self._mentions = {function: set(WORD.findall(function.body)) for function in self.functions}

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        """What each typedef and `using` stands for."""
        typedefs = {name: text for text, name in re.findall(r"\btypedef\s+([^;(){}]+?)\b(\w+)\s*;", self.code)}
        return typedefs | dict(re.findall(r"\busing\s+(\w+)\s*=([^;]+);", self.code))

    def reached(self, start: Signature) -> list[Signature]:
        """The function, and all that it may call or launch."""
        found = [start]
        for function in found:  # which grows
            found += [
                each for each in self.functions if each.plain_name in self._mentions[function] and each not in found
            ]
        return found

    def launches(self, function: Signature) -> bool:
        return any(_LAUNCH.search(each.body) for each in self.reached(function) if each.is_host)

    def uses_tensor_cores(self, function: Signature) -> bool:
        return any(
            re.search(r"\bwmma\s*::|\bmma_sync\b|\bSM[789]\d_\d+x", each.body) for each in self.reached(function)
        )

    def instances(self, function: Signature) -> list[str]:
        """The template arguments with which the file names it, where those mean the same after its end."""
        if not function.open_parameters:
            return [""]
        local = {word for each in self.functions for word in _declared_in(each)}
        written = re.findall(rf"\b{function.plain_name}\s*<(?!<)([^;{{}}]*?)>\s*[(<,);]", self.code)
        written = [
            WORD.sub(lambda word: self.aliases.get(word[0], word[0]).strip() if word[0] in local else word[0], text)
            for text in written
        ]
        usable = [text for text in written if not local & set(WORD.findall(text))]
        if not usable and all(parameter.is_type for parameter in function.open_parameters):
            usable = [",".join(["float"] * len(function.open_parameters))]
        return list(dict.fromkeys(f"<{','.join(split_arguments(text))}>" for text in usable))


def _declared_in(function: Signature) -> list[str]:
    names = [parameter.name for parameter in (*(function.template or ()), *function.parameters)]
    return names + re.findall(r"\b([A-Za-z_]\w*)\s*(?:=(?!=)|\{)", function.body)
