// The sums of mma, wmma and wgmma. They are most of a check's time, so this is `accumulate` on several columns at once.
#include "fragments.h"

namespace emulator::ptx {
namespace {

constexpr int WIDTH = 4, MOST_DEPTH = 16;
typedef double Doubles __attribute__((vector_size(8 * WIDTH)));
typedef int64_t Words __attribute__((vector_size(8 * WIDTH)));
typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef int Integers __attribute__((vector_size(4 * WIDTH)));

float accumulate_one(float sum, const float* a, const float* b, int depth) {
    return depth == 16 ? accumulate<16>(sum, a, b) : depth == 8 ? accumulate<8>(sum, a, b) : accumulate<4>(sum, a, b);
}

ALSO_FOR("avx2") void add_to_columns(float* c, const float* a, const float* b, int m, int n, int depth) {
    constexpr int64_t EXPONENT = 0x7ffll << 52;
    Doubles b_rows[MOST_DEPTH], b_powers[MOST_DEPTH];
    bool is_finite = true;
    for (int k = 0; k < depth; k++) {
        b_rows[k] = Doubles{b[k], b[depth + k], b[2 * depth + k], b[3 * depth + k]};
        b_powers[k] = Doubles(Words(b_rows[k]) & EXPONENT);  // as leading_bit
    }
    for (int i = 0; i < WIDTH * depth; i++) is_finite &= isfinite(b[i]);
    for (int row = 0; row < m; row++, a += depth, c += n) {
        const Doubles sums = __builtin_convertvector((Floats{c[0], c[1], c[2], c[3]}), Doubles);
        Doubles largest = Doubles(Words(sums) & EXPONENT);
        double of_row = 0;
        for (int k = 0; k < depth; k++) {
            const Doubles power = leading_bit(a[k]) * b_powers[k];
            largest = power > largest ? power : largest, of_row += a[k];
        }
        const Doubles last_bit = largest * 0x1p-25, bits = 1 / last_bit;
        Integers evens = __builtin_convertvector(sums * bits, Integers), odds = {};  // one int would overflow
        for (int k = 0; k < depth; k += 2) {
            evens += __builtin_convertvector(double(a[k]) * b_rows[k] * bits, Integers);
            odds += __builtin_convertvector(double(a[k + 1]) * b_rows[k + 1] * bits, Integers);
        }
        for (int i = 0; i < WIDTH; i++) {
            const bool is_usual = is_finite && isfinite(of_row) && largest[i] > 0 && largest[i] < INFINITY;
            c[i] = is_usual ? truncated((double(evens[i]) + odds[i]) * last_bit[i])
                            : accumulate_one(c[i], a, b + i * depth, depth);
        }
    }
}

constexpr int WIDE = 8;  // divides M and N
typedef float WideFloats __attribute__((vector_size(4 * WIDE), aligned(4)));
typedef int WideIntegers __attribute__((vector_size(4 * WIDE)));

ALSO_FOR("avx2") bool are_whole(const float* values, int count, float largest) {
    WideIntegers all = ~WideIntegers{};
    for (int i = 0; i < count; i += WIDE) {
        const WideFloats size = WideFloats(WideIntegers(*reinterpret_cast<const WideFloats*>(values + i)) & INT32_MAX);
        all &= (size <= largest) & (size + 0x1p23f - 0x1p23f == size);
    }
    for (int i = 0; i < WIDE; i++)
        if (!all[i]) return false;
    return true;
}

// Nothing is rounded or cut off in sums of small whole numbers, so plain floats give the tensor core's bits.
ALSO_FOR("avx2") void add_whole_numbers(float* c, const float* a, const float* b, int m, int n, int depth) {
    WideFloats b_rows[MOST_DEPTH];
    for (int col = 0; col < WIDE; col++)
        for (int k = 0; k < depth; k++) b_rows[k][col] = b[col * depth + k];
    for (int row = 0; row < m; row += 4, a += 4 * depth, c += 4 * n) {
        WideFloats sums[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) sums[i] = *reinterpret_cast<WideFloats*>(c + i * n);
        for (int k = 0; k < depth; k++)
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) sums[i] += a[i * depth + k] * b_rows[k];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) *reinterpret_cast<WideFloats*>(c + i * n) = sums[i];
    }
}

}  // namespace

void add_product(float* c, const float* a, const float* b, int m, int n, int k) {
    if (are_whole(a, m * k, 0x1p9f) && are_whole(b, n * k, 0x1p9f) && are_whole(c, m * n, 0x1p23f))
        for (int col = 0; col < n; col += WIDE) add_whole_numbers(c + col, a, b + col * k, m, n, k);
    else
        for (int col = 0; col < n; col += WIDTH) add_to_columns(c + col, a, b + col * k, m, n, k);
}

void add_product(double* c, const double* a, const double* b, int m, int n, int k) {
    for (int at = 0; at < m * n; at++)
        for (int i = 0; i < k; i++) c[at] = fma(a[at / n * k + i], b[at % n * k + i], c[at]);
}

}  // namespace emulator::ptx
