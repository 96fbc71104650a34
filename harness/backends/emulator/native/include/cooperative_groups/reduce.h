// cooperative_groups::reduce on a tile of a warp, and its operators.
#pragma once
#include "../cooperative_groups.h"

namespace cooperative_groups {

#define LADDER_OPERATOR(name, result)                   \
    template <class T>                                  \
    struct name {                                       \
        T operator()(T a, T b) const { return result; } \
    };
LADDER_OPERATOR(plus, a + b)
LADDER_OPERATOR(less, b < a ? b : a)
LADDER_OPERATOR(greater, a < b ? b : a)
LADDER_OPERATOR(bit_and, (a & b))
LADDER_OPERATOR(bit_or, a | b)
LADDER_OPERATOR(bit_xor, a ^ b)
#undef LADDER_OPERATOR

template <unsigned SIZE, class Parent, class T, class Operator>
T reduce(const thread_block_tile<SIZE, Parent>& tile, T value, Operator combine) {
    for (unsigned bits = SIZE / 2; bits; bits /= 2) value = combine(value, tile.shfl_xor(value, bits));
    return value;
}

}  // namespace cooperative_groups
