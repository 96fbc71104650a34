"""A module of PTX in memory, as the interpreter takes it: its variables, and each kernel with all that it calls."""

import ctypes
import itertools
import re
from collections.abc import Callable

import numpy as np

from harness.backends.emulator.ptx.builder import Builder, items, literal
from harness.backends.emulator.ptx.decode import decode
from harness.backends.host_memory import HostBuffer
from harness.errors import LaunchError, SourceLine
from harness.toolchain.ptx import NAME, TYPE_BYTES, PtxFunction, PtxModule, Variable, variable

WINDOW_BYTES = 256 << 10  # of a block's shared memory, in runtime.h
GAP_BYTES = 4096  # around each variable, so that an overrun lands in no other

# Instruction in machine.h.
_INSTRUCTION = np.dtype([("run", "u8"), ("slot", "u8"), ("offset", "u8"), ("guard", "u4", 2), ("option", "i2", 8)])


class _Function(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_void_p),
        ("image", ctypes.c_void_p),
        ("slots", ctypes.c_uint32),
        ("local_bytes", ctypes.c_uint32),
    )


def plain_name(symbol: str) -> str:
    """Finds a variable's own name at the end of a mangled one: _ZZ4multPfE4tile is `tile`."""
    ends = (found for found in re.finditer(r"(?=([0-9]+)([A-Za-z_]\w*))", symbol) if symbol.startswith("_Z"))
    names = (
        found[2][: int(found[1])]
        for found in ends
        if re.fullmatch(r"E?(_+[0-9]+_?)?", found[2][int(found[1]) :]) and len(found[2]) >= int(found[1])
    )
    return [symbol, *names][-1]


class GlobalVariables:
    """The global variables of one module. They keep their values from launch to launch."""

    def __init__(self, module: PtxModule) -> None:
        self._module = module
        self.buffers: dict[str, HostBuffer] = {}

    def _bits(self, text: str, kind: str) -> int:
        """Evaluates a number, an address such as generic(table)+4, or one byte of that, as in 0xFF00(table)."""
        if byte := re.fullmatch(r"(0xFF0*)\((.*)\)", text):
            return self._bits(byte[2], kind) // (int(byte[1], 16) // 0xFF)
        if address := re.fullmatch(rf"(?:generic\()?({NAME})\)?(?:\s*\+(.*))?", text):
            return self.buffer(address[1]).address + literal(address[2] or "0")
        return literal(text, kind)

    def buffer(self, name: str) -> HostBuffer:
        if name not in self.buffers:
            declared = self._module.variables[name]
            size = TYPE_BYTES[declared.type]
            buffer = self.buffers[name] = HostBuffer(np.zeros(declared.nbytes + 2 * GAP_BYTES, np.uint8))
            buffer = self.buffers[name] = buffer.slice(GAP_BYTES - buffer.address % 256, declared.nbytes)
            values = [
                self._bits(item, declared.type) % 256**size
                for item in items("{" + re.sub("[{}]", "", declared.initialiser) + "}")
            ]
            buffer.data[: size * len(values)] = np.array(values, f"u{size}").view(np.uint8)
        return self.buffers[name]


def _shared_variables(module: PtxModule, kernel: str) -> list[Variable]:
    """Lists the shared variables of a kernel and of every function that it calls."""
    found, reached = dict[str, Variable](), [kernel]
    for name in reached:
        body = module.functions[name].body
        named = dict.fromkeys(re.findall(r"(?<![\w$%.])[A-Za-z_$][\w$]*", body))
        reached += [each for each in named if each in module.functions and each not in reached]
        inner = map(variable, re.findall(r"^\s*(\.shared\s[^;]*);", body, re.MULTILINE))
        outer = (module.variables[each] for each in named if each in module.variables)
        found |= {each.name: each for each in (*inner, *outer) if each.space == "shared"}
    return list(found.values())


class Program:
    """One kernel. `handler` gives the address of the interpreter's function of that name."""

    def __init__(
        self, module: PtxModule, kernel: str, variables: GlobalVariables, handler: Callable[[str], int]
    ) -> None:
        self._module, self._variables, self._handler = module, variables, handler
        self._functions: dict[str, _Function] = {}
        self._kept: list[np.ndarray] = []  # what the functions point to
        self.lines: dict[int, tuple[SourceLine, ...]] = {}  # by the address of an instruction
        shared = _shared_variables(module, kernel)
        static, dynamic = ([each for each in shared if bool(each.count) == has_size] for has_size in (True, False))
        self.static_bytes = sum(each.nbytes for each in static)
        gap = min(GAP_BYTES, (24 << 10) // (len(static) + 1))  # a block's window has that much to spare
        self._offsets, self._regions, end = {}, [], gap
        for each in static:
            self._offsets[each.name] = start = end + -end % max(each.alignment, 128)
            self._regions.append((plain_name(each.name), start, each.nbytes))
            end = start + each.nbytes + gap
        self._dynamic_start = end + -end % max([1024, *(each.alignment for each in dynamic)])
        self._offsets |= {each.name: self._dynamic_start for each in dynamic}
        self.address = self.function(kernel)[0]

    def window(self, dynamic_bytes: int) -> list[tuple[str, int, int]]:
        """Lists the name, offset and size of everything in a block's shared memory."""
        if self._dynamic_start + dynamic_bytes > WINDOW_BYTES:
            raise LaunchError(
                f"cannot be launched: {self.static_bytes + dynamic_bytes:,} bytes are too much shared memory"
            )
        return [*self._regions, ("dynamic shared memory", self._dynamic_start, dynamic_bytes)]

    def shared_offset(self, declared: Variable) -> int:
        return self._offsets[declared.name]

    def address_of(self, name: str) -> int:
        return self._offsets[name] if name in self._offsets else self._variables.buffer(name).address

    def function(self, name: str) -> tuple[int, PtxFunction]:
        text = self._module.functions[name]
        if name not in self._functions:
            self._functions[name] = _Function()  # first, since it may call itself
            self._fill(self._functions[name], decode(text, self._module.files, self))
        return ctypes.addressof(self._functions[name]), text

    def _fill(self, function: _Function, decoded: Builder) -> None:
        slots = np.array([slot for each in decoded.code for slot in each.slots], np.uint32)
        starts = itertools.accumulate(
            (slots.itemsize * len(each.slots) for each in decoded.code), initial=slots.ctypes.data
        )
        rows = [
            (self._handler(each.handler), start, each.offset % 2**64, each.guard, (*each.options, *[0] * 8)[:8])
            for each, start in zip(decoded.code, starts, strict=False)
        ]
        code, image = np.array(rows, _INSTRUCTION), np.array(decoded.image, np.uint64)
        self._kept += [slots, code, image]
        self.lines |= {code.ctypes.data + code.itemsize * index: each.lines for index, each in enumerate(decoded.code)}
        function.code, function.image = code.ctypes.data, image.ctypes.data
        function.slots, function.local_bytes = len(image), decoded.local_bytes
