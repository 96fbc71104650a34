// What is to be computed, and on which card. harness/auto/structs.py mirrors both.
#pragma once
#include <stdint.h>

#include <algorithm>

using std::max;
using std::min;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The rows of A, or the columns of B. Strides count elements.
struct Lines {
    int64_t line_stride, k_stride, batch_stride;

    bool is_along_k() const { return k_stride == 1; }
    int64_t leading() const { return max(line_stride, k_stride); }
};

// C = alpha * A * B + beta * C + bias in float32, for each member of a batch. C is row-major.
struct Problem {
    int64_t batch, m, n, k;
    Lines a, b;
    int64_t c_row_stride, c_batch_stride;
    int64_t has_bias;
    float alpha, beta;

    int64_t shorter_side() const { return min(m, n); }
    int64_t longer_side() const { return max(m, n); }
    int64_t length_read() const { return alpha == 0 ? 0 : k; }  // with an alpha of 0, A and B must not be read

    // Distinct elements. A batch stride of 0 repeats one matrix.
    double a_elements() const { return double(a.batch_stride ? batch : 1) * m * k; }
    double b_elements() const { return double(b.batch_stride ? batch : 1) * n * k; }
    double c_elements() const { return double(batch) * m * n; }
};

struct Card {
    int64_t arch;  // 90 for sm_90; 0 in the emulator, which runs every instruction
    int64_t processors, shared_bytes;
    double fma_slowness, mma_slowness;  // how many times longer an SM takes than on the card that was fitted
    double fma_microseconds;            // per multiply-add, on the whole card
    double read_microseconds;           // per float

    bool is_at_least(int least) const { return arch == 0 || arch >= least; }
    bool is_hopper() const { return arch == 0 || arch == 90; }
};
