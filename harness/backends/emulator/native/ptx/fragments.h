// How a warp's registers hold a matrix, for mma, wmma and wgmma alike.
//
// The matrix is cut into blocks of eight rows. In a block, lanes 4g to 4g + 3 share row g, and each holds one or two
// neighbouring elements of it. PTX leaves the layout of a WMMA fragment open: it is given the same one here.
#pragma once
#include <map>
#include <tuple>
#include <vector>

#include "formats.h"

namespace emulator::ptx {

enum Matrix { MATRIX_A, MATRIX_B, MATRIX_C };

// A is M x K and C is M x N. B is held as N x K.
struct Fragment {
    int matrix, rows, cols, format;

    int neighbours() const { return matrix == MATRIX_C || bytes_of(format) == 2 ? 2 : 1; }
    int per_lane() const { return rows * cols / LANES; }
    int per_register() const { return bytes_of(format) == 2 ? 2 : 1; }

    // The row-major index of a lane's element.
    int index(int lane, int element) const {
        const int width = 4 * neighbours(), block = element / neighbours();
        const int down = matrix == MATRIX_B ? block / (cols / width) : block % (rows / 8);
        const int across = matrix == MATRIX_B ? block % (cols / width) : block / (rows / 8);
        return (8 * down + lane / 4) * cols + width * across + lane % 4 * neighbours() + element % neighbours();
    }

    // The same for each lane in turn, worked out once.
    const uint16_t* indices() const {
        static std::map<std::tuple<int, int, int, int>, std::vector<uint16_t>> tables;
        std::vector<uint16_t>& table = tables[{matrix, rows, cols, neighbours()}];
        for (int i = table.size(); i < rows * cols; i++) table.push_back(index(i / per_lane(), i % per_lane()));
        return table.data();
    }

    // `slots` are the lane's registers of this fragment.
    uint64_t bits(const Frame& frame, const uint32_t* slots, int element) const {
        return per_register() == 2 ? frame.slots[slots[element / 2]] >> 16 * (element % 2)
                                   : frame.slots[slots[element]];
    }
    void set_bits(const Frame& frame, const uint32_t* slots, int element, uint64_t bits) const {
        uint64_t& whole = frame.slots[slots[per_register() == 2 ? element / 2 : element]];
        whole = per_register() == 2 && element % 2 ? (whole & 0xffff) | bits << 16 : bits;
    }

    // Calls `visit` with each register of a warp that holds this fragment, and the index of its first element.
    template <class Visit>
    void for_each_register(const Frame* const* frames, const uint32_t* slots, Visit visit) const {
        const int step = per_register(), registers = per_lane() / step;
        const uint16_t* at = indices();
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t* const own = frames[lane]->slots;
            for (int i = 0; i < registers; i++, at += step) visit(own[slots[i]], *at);
        }
    }

    // From a warp's registers to a row-major matrix, and back. The halves of a register are neighbours in a row.
    template <class T>
    void gather(const Frame* const* frames, const uint32_t* slots, T* to) const {
        with_format(format, [&](auto known) {
            for_each_register(frames, slots, [=](uint64_t bits, int at) {
                to[at] = decoded<T>(known, bits);
                if (bytes_of(known) == 2) to[at + 1] = decoded<T>(known, bits >> 16);
            });
        });
    }
    template <class T>
    void scatter(const T* from, const Frame* const* frames, const uint32_t* slots) const {
        const auto each = [&](auto visit) { for_each_register(frames, slots, visit); };
        if (format == F16)
            each([=](uint64_t& bits, int at) {
                bits = float_to_half(from[at]) | uint32_t(float_to_half(from[at + 1])) << 16;
            });
        else  // FP32 or FP64, as T is
            each([=](uint64_t& bits, int at) { bits = result_bits(from[at]); });
    }
};

// C += A B as a tensor core adds it up, for a K of 4, 8 or 16. B is held as N x K.
void add_product(float* c, const float* a, const float* b, int m, int n, int k);
void add_product(double* c, const double* a, const double* b, int m, int n, int k);

}  // namespace emulator::ptx
