// CUDA's vector types, with CUDA's alignments.
#pragma once

// g++ stores `*pointer = {x, y, z, w}` member by member, where nvcc makes one access of it.
#ifdef LADDER_INSTRUMENTED
#include <initializer_list>
#define LADDER_FROM_BRACES(Vector, T)                                                   \
    __attribute__((always_inline)) Vector& operator=(std::initializer_list<T> values) { \
        Vector whole = {};                                                              \
        T* member = &whole.x;                                                           \
        for (const T value : values) *member++ = value;                                 \
        return *this = whole;                                                           \
    }
#else
#define LADDER_FROM_BRACES(Vector, T)
#endif

#define LADDER_VECTORS(name, T)                                                                       \
    struct name##1 { T x; };                                                                          \
    struct alignas(2 * sizeof(T)) name##2 {                                                           \
        T x, y;                                                                                       \
        LADDER_FROM_BRACES(name##2, T)                                                                \
    };                                                                                                \
    struct name##3 { T x, y, z; };                                                                    \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {                                      \
        T x, y, z, w;                                                                                 \
        LADDER_FROM_BRACES(name##4, T)                                                                \
    };                                                                                                \
    __attribute__((always_inline)) inline name##1 make_##name##1(T x) { return {x}; }                 \
    __attribute__((always_inline)) inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
    __attribute__((always_inline)) inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    __attribute__((always_inline)) inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

LADDER_VECTORS(char, signed char)
LADDER_VECTORS(uchar, unsigned char)
LADDER_VECTORS(short, short)
LADDER_VECTORS(ushort, unsigned short)
LADDER_VECTORS(int, int)
LADDER_VECTORS(uint, unsigned)
LADDER_VECTORS(longlong, long long)
LADDER_VECTORS(ulonglong, unsigned long long)
LADDER_VECTORS(float, float)
LADDER_VECTORS(double, double)
#undef LADDER_VECTORS

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
};
