"""Where a kernel's shared variables lie: on the card, and in the emulator, which adds gaps between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.backends.emulator.ptx.builder import RESERVED_BYTES
from harness.errors import LaunchError
from harness.toolchain.ptx import PtxModule, Variable, offsets_of, variable

WINDOW_BYTES = 256 << 10  # of a block's shared memory, in runtime.h
_SPARE_BYTES = 24 << 10  # what a window has beyond the most that a block may use
_PERIOD = 1024  # no instruction needs more alignment


def plain_name(symbol: str) -> str:
    """Finds a variable's own name at the end of a mangled one: _ZZ4multPfE4tile is `tile`."""
    ends = (found for found in re.finditer(r"(?=([0-9]+)([A-Za-z_]\w*))", symbol) if symbol.startswith("_Z"))
    names = (
        found[2][: int(found[1])]
        for found in ends
        if re.fullmatch(r"E?(_+[0-9]+_?)?", found[2][int(found[1]) :]) and len(found[2]) >= int(found[1])
    )
    return [symbol, *names][-1]


def _bodies(module: PtxModule, kernel: str) -> tuple[list[str], set[str]]:
    """Return the bodies of a kernel and of all that it calls, and the names in them."""
    reached, named = [kernel], set[str]()
    for name in reached:
        named.update(re.findall(r"(?<![\w$%.])[A-Za-z_$][\w$]*", module.functions[name].body))
        reached += [each for each in module.functions if each in named and each not in reached]
    return [module.functions[name].body for name in reached], named


def _shared_variables(module: PtxModule, kernel: str) -> list[Variable]:
    """List them in the order of ptxas: the kernel's own, the module's, the callees', and then the dynamic ones."""
    bodies, named = _bodies(module, kernel)
    own, *called = ([*map(variable, re.findall(r"^\s*(\.shared\s[^;]*);", body, re.MULTILINE))] for body in bodies)
    outer = [each for each in module.variables.values() if each.space == "shared" and each.name in named]
    found = {each.name: each for group in (own, outer, *called) for each in group}
    return sorted(found.values(), key=lambda each: not each.count)


def offsets_on_card(module: PtxModule, kernel: str) -> dict[Variable, int]:
    """Lay the variables out as ptxas does: each right after the last, at the next multiple of its own alignment."""
    shared = _shared_variables(module, kernel)
    static = [each for each in shared if each.count]
    offsets, end = offsets_of(static)
    alignment = max([16, *(each.alignment for each in shared if not each.count)])
    return dict.fromkeys(shared, end + -end % alignment) | dict(zip(static, offsets, strict=True))


@dataclass(frozen=True)
class Window:
    """A block's shared memory in the emulator."""

    offsets: Mapping[str, int]  # by symbol
    static: list[tuple[str, int, int]]  # the name, offset and size of each region
    dynamic_start: int

    def regions(self, dynamic_bytes: int) -> list[tuple[str, int, int]]:
        if self.dynamic_start + dynamic_bytes > WINDOW_BYTES:
            total = dynamic_bytes + sum(nbytes for _, _, nbytes in self.static)
            raise LaunchError(f"cannot be launched: {total:,} bytes are too much shared memory")
        return [*self.static, ("dynamic shared memory", self.dynamic_start, dynamic_bytes)]


def window_of(module: PtxModule, kernel: str, on_card: Mapping[Variable, int]) -> Window:
    """Put a gap before each variable, and give it the alignment that it has `on_card`, if it is there at all."""
    shared, true = _shared_variables(module, kernel), {each.name: offset for each, offset in on_card.items()}
    static = [each for each in shared if each.count]
    room = _SPARE_BYTES // (len(static) + 1)
    period = _PERIOD if room >= 2 * _PERIOD else 128
    gap = max(min(room - period, 4096), 0)
    offsets, regions, end = dict[str, int](), [], RESERVED_BYTES
    if any("%reserved_smem_offset" in body for body in _bodies(module, kernel)[0]):
        regions.append(("reserved shared memory", 0, RESERVED_BYTES))
    for each in static:
        offsets[each.name] = start = end + gap + (true.get(each.name, 0) - end - gap) % max(period, each.alignment)
        regions.append((plain_name(each.name), start, each.nbytes))
        end = start + each.nbytes
    dynamic = next((offset for each, offset in on_card.items() if not each.count), 0)
    start = end + gap + (dynamic - end - gap) % max([_PERIOD, *(each.alignment for each in shared)])
    return Window(dict.fromkeys((each.name for each in shared), start) | offsets, regions, start)
