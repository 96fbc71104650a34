"""A PTX file's kernels as C++ declarations, so that their roles and launches are found as any other's are."""

import re
import shutil
import subprocess

from harness.toolchain.cpp_text import split_arguments
from harness.toolchain.ptx import PtxFunction, Variable, parse_module

TENSOR_MARK = "wmma::instruction"  # stands for a tensor-core instruction in code whose literals are blank

_SCALARS = {"f32": "float", "f64": "double", "u32": "int", "s32": "int", "b32": "int"}
_SCALARS |= dict.fromkeys(("u64", "s64", "b64"), "long")
_REGISTERS = {"%tid.y": "threadIdx.y", "%ctaid.y": "blockIdx.y"}


def _mangled_types(kernel: PtxFunction) -> list[str]:
    """Empty if its name does not show them."""
    program = shutil.which("c++filt")
    if not (program and kernel.name.startswith("_Z")):
        return []
    name = subprocess.run([program, kernel.name], capture_output=True, text=True).stdout
    listed = re.search(r"\(([^()]*)\)\s*$", name)
    types = split_arguments(listed[1]) if listed else []
    return types if len(types) == len(kernel.parameters) else []


def _guessed_types(kernel: PtxFunction) -> list[str]:
    """Of the 64-bit integers, the first three are taken for the matrices."""
    is_double = re.search(r"\b(fma|mad|mul)\.[\w.]*f64", kernel.body)
    types = [_SCALARS.get(each.type, each.type) if each.count == 1 else "struct" for each in kernel.parameters]
    for index in [index for index, text in enumerate(types) if text == "long"][:3]:
        types[index] = "double*" if is_double else "float*"
    return types


def _name(kernel: PtxFunction, parameter: Variable) -> str:
    return re.sub(r"\W", "", parameter.name.removeprefix(f"{kernel.name}_"))


def _declaration(kernel: PtxFunction, has_dynamic_memory: bool) -> str:
    """Its body has the words that discovery looks for."""
    types, names = _mangled_types(kernel) or _guessed_types(kernel), [_name(kernel, each) for each in kernel.parameters]
    words = [name for name, each in zip(names, kernel.parameters, strict=True) if each.name in kernel.body]
    words += [word for register, word in _REGISTERS.items() if register in kernel.body]
    words += ["extern __shared__"] if has_dynamic_memory else []
    words += [TENSOR_MARK] if re.search(r"mma[._]", kernel.body) else []
    most = kernel.directive("reqntid") or kernel.directive("maxntid")
    bounds = f"__launch_bounds__({most[0] * most[1] * most[2]})" if most else ""
    parameters = ", ".join(f"{kind} {name}" for kind, name in zip(types, names, strict=True))
    return f"__global__ void {bounds} {kernel.name}({parameters}) {{ {'; '.join(words)}; }}"


def as_declarations(text: str) -> str:
    module = parse_module(text)
    dynamic = [each.name for each in module.variables.values() if each.space == "shared" and not each.count]
    kernels = (each for each in module.functions.values() if each.is_kernel)
    return "\n".join(_declaration(each, any(name in each.body for name in dynamic)) for each in kernels)


def parameter_kind(declared_type: str) -> str:
    """A letter, as wrapped.cuh gives for a compiled type."""
    if "*" in declared_type:
        kinds = {"float16|half": "H", "float": "p", "double": "D", "": "*"}
    else:
        kinds = {"float16|half": "h", "float": "f", "double": "d", "long": "l", "int": "i", "bool": "b", "": "?"}
    return next(kind for words, kind in kinds.items() if re.search(words, declared_type))
