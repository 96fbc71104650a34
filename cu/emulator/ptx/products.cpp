// The sums of mma, wmma and wgmma. They are most of a check's time, so this is `accumulate` on four columns at once.
#include "fragments.h"

#if defined(__x86_64__) && defined(__GLIBC__) && __has_attribute(target_clones) && !defined(__clang__)
#define WITH_AVX2_IF_THERE __attribute__((target_clones("avx2", "default")))
#else
#define WITH_AVX2_IF_THERE
#endif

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

WITH_AVX2_IF_THERE void add_to_columns(float* c, const float* a, const float* b, int m, int n, int depth) {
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

}  // namespace

void add_product(float* c, const float* a, const float* b, int m, int n, int k) {
    for (int col = 0; col < n; col += WIDTH) add_to_columns(c + col, a, b + col * k, m, n, k);
}

void add_product(double* c, const double* a, const double* b, int m, int n, int k) {
    for (int at = 0; at < m * n; at++)
        for (int i = 0; i < k; i++) c[at] = fma(a[at / n * k + i], b[at % n * k + i], c[at]);
}

}  // namespace emulator::ptx
