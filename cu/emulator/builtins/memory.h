// Loads with cache hints, fences and atomics.
#pragma once
#include "../runtime.h"

template <class T>
T __ldg(const T* address) {
    return *address;
}
template <class T>
T __ldca(const T* address) {
    return *address;
}
template <class T>
T __ldcg(const T* address) {
    return *address;
}
template <class T>
T __ldcs(const T* address) {
    return *address;
}
template <class T>
void __stcg(T* address, T value) {
    *address = value;
}
template <class T>
void __stcs(T* address, T value) {
    *address = value;
}

inline void __threadfence() {}
inline void __threadfence_block() {}
inline size_t __cvta_generic_to_shared(const void* pointer) { return emulator::shared_offset(pointer); }
[[noreturn]] inline void __trap() { emulator::fail("the kernel called __trap()"); }

// Fibers switch only where they wait, so a plain read and write is atomic.
#define LADDER_ATOMIC(name, result)              \
    template <class T, class U>                  \
    T name(T* address, U operand) {              \
        const T old = *address, value = operand; \
        *address = result;                       \
        return old;                              \
    }

LADDER_ATOMIC(atomicAdd, old + value)
LADDER_ATOMIC(atomicSub, old - value)
LADDER_ATOMIC(atomicExch, value)
LADDER_ATOMIC(atomicMin, value < old ? value : old)
LADDER_ATOMIC(atomicMax, value > old ? value : old)
LADDER_ATOMIC(atomicAnd, old& value)
LADDER_ATOMIC(atomicOr, old | value)
LADDER_ATOMIC(atomicXor, old ^ value)
LADDER_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef LADDER_ATOMIC

template <class T, class U, class V>
T atomicCAS(T* address, U expected, V value) {
    const T old = *address;
    if (old == T(expected)) *address = value;
    return old;
}
