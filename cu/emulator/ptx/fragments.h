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

    // From a warp's registers to a row-major matrix, and back.
    template <class T>
    void gather(const Frame* const* frames, const uint32_t* slots, T* to) const {
        const uint16_t* at = indices();
        for (int lane = 0, count = per_lane(); lane < LANES; lane++)
            for (int i = 0; i < count; i++)
                to[*at++] = format == F32 ? as<float>(frames[lane]->slots[slots[i]])
                                          : decoded(format, bits(*frames[lane], slots, i));
    }
    template <class T>
    void scatter(const T* from, const Frame* const* frames, const uint32_t* slots) const {
        const uint16_t* at = indices();
        for (int lane = 0, count = per_lane(); lane < LANES; lane++)
            for (int i = 0; i < count; i++) {
                const T value = from[*at++];
                if (format == F32 && value == value)
                    frames[lane]->slots[slots[i]] = as<uint32_t>(float(value));
                else
                    set_bits(*frames[lane], slots, i, encoded(format, value));
            }
    }
};

// C += A B as a tensor core adds it up, for a K of 4, 8 or 16. B is held as N x K.
void add_product(float* c, const float* a, const float* b, int m, int n, int k);
void add_product(double* c, const double* a, const double* b, int m, int n, int k);

}  // namespace emulator::ptx
