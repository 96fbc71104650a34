// How a warp's registers hold a matrix, for mma, wmma and wgmma alike.
//
// The matrix is cut into blocks of eight rows. In a block, lanes 4g to 4g + 3 share row g, and each holds one or two
// neighbouring elements of it. PTX leaves the layout of a WMMA fragment open: it is given the same one here.
#pragma once
#include "formats.h"

namespace emulator::ptx {

enum Matrix { MATRIX_A, MATRIX_B, MATRIX_C };

// A is M x K and C is M x N. B is held as N x K.
struct Fragment {
    int matrix, rows, cols, format;

    int neighbours() const { return matrix == MATRIX_C || bytes_of(format) == 2 ? 2 : 1; }
    int per_lane() const { return rows * cols / LANES; }
    int per_register() const { return bytes_of(format) == 2 ? 2 : 1; }

    // The row-major index of a lane's element. A fragment with more registers than it needs repeats itself.
    int index(int lane, int element) const {
        const int width = 4 * neighbours(), block = element % per_lane() / neighbours();
        const int down = matrix == MATRIX_B ? block / (cols / width) : block % (rows / 8);
        const int across = matrix == MATRIX_B ? block % (cols / width) : block / (rows / 8);
        return (8 * down + lane / 4) * cols + width * across + lane % 4 * neighbours() + element % neighbours();
    }

    // `slots` are the lane's registers of this fragment.
    uint64_t bits(const Frame& frame, const uint32_t* slots, int element) const {
        return frame.slots[slots[element / per_register()]] >> 16 * (element % per_register());
    }
    void set_bits(const Frame& frame, const uint32_t* slots, int element, uint64_t bits) const {
        uint64_t& whole = frame.slots[slots[element / per_register()]];
        whole = element % per_register() ? (whole & 0xffff) | bits << 16 : bits;
    }

    template <class T>
    void gather(const Frame& frame, const uint32_t* slots, int lane, T* to) const {
        for (int i = 0; i < per_lane(); i++) to[index(lane, i)] = decoded(format, bits(frame, slots, i));
    }
};

// sum + a . b as a tensor core adds it up, for a depth of 4, 8 or 16.
inline float tensor_sum(float sum, const float* a, const float* b, int depth) {
    return depth == 16 ? accumulate<16>(sum, a, b) : depth == 8 ? accumulate<8>(sum, a, b) : accumulate<4>(sum, a, b);
}

inline double tensor_sum(double sum, const double* a, const double* b, int depth) {
    for (int k = 0; k < depth; k++) sum = fma(a[k], b[k], sum);
    return sum;
}

}  // namespace emulator::ptx
