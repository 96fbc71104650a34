"""What one request of a warp costs. `addresses` has an item for each lane: None where the lane takes no part."""

from collections import Counter
from collections.abc import Sequence

from harness.model.plan import ceil_div
from harness.model.profile import LANES, SECTOR_BYTES

BANKS, BANK_BYTES = 32, 4

Addresses = Sequence[int | None]


def sectors(addresses: Addresses, width: int) -> tuple[int, int]:
    """Counts the sectors of global memory that are touched, and the fewest that could hold the same bytes."""
    distinct = {address for address in addresses if address is not None}
    touched = {(address + end) // SECTOR_BYTES for address in distinct for end in (0, width - 1)}
    return len(touched), ceil_div(len(distinct) * width, SECTOR_BYTES)


def _in_pairs(addresses: Addresses, distance: int) -> bool:
    """Whether every lane reads what its partner at that distance reads."""
    pairs = ((address, addresses[lane ^ distance]) for lane, address in enumerate(addresses))
    return all(own == other or None in (own, other) for own, other in pairs)


def _passes(addresses: Addresses, width: int) -> int:
    """Counts passes. A pass gives one word from each bank, to as many lanes as want it."""
    starts = (address for address in addresses if address is not None)
    words = {(start + byte) // BANK_BYTES for start in starts for byte in range(0, width, BANK_BYTES)}
    return max(Counter(word % BANKS for word in words).values(), default=0)


def wavefronts(addresses: Addresses, width: int, is_store: bool) -> tuple[int, int]:
    """Counts the passes through shared memory, and how many the same bytes need without bank conflicts.

    Lanes are served in groups that ask for 128 bytes: all 32 at 4 bytes each, half a warp at 8 and a quarter at 16.
    Only lanes of one group can conflict. Two neighbouring groups that load in pairs share one pass, if one will do.
    """
    group, count = BANKS * BANK_BYTES // max(width, BANK_BYTES), 0
    for first in range(0, LANES, 2 * group):
        both = addresses[first : first + 2 * group]
        if not is_store and (_in_pairs(both, 1) or _in_pairs(both, 2)) and _passes(both, width) == 1:
            count += 1
        else:
            count += _passes(both[:group], width) + _passes(both[group:], width)
    return count, min(count, ceil_div(LANES - addresses.count(None), group))
