// A warp's LINES lines of an operand by 16 steps along K, read straight into the registers that an mma takes.
//
// Lane (g, t) of ptx/mma.cuh holds k = 4t to 4t + 3 of a few lines, its "slots". An mma does not care which line or
// which k is where, as long as A, B and C agree, so they are dealt out to suit 16-byte loads in either layout.
#pragma once
#include "../include/strided.cuh"

constexpr int STEP = 16;

// ALONG_K: neighbours in memory are neighbours along K.
template <int LINES, bool ALONG_K>
struct PanelReader {
    static constexpr int SLOTS = LINES / 8, RUN = SLOTS < 4 ? SLOTS : 4;  // RUN slots are neighbouring lines
    using Panel = float[SLOTS][4];

    const float* next;
    int offsets[SLOTS];  // lines past the edge repeat the last ones; their sums are never stored
    long long k_stride;
    bool is_wide;

    __device__ static int line(int g, int slot) { return (slot / RUN * 8 + g) * RUN + slot % RUN; }

    __device__ __forceinline__ PanelReader(const Strided& operand, int first_line, int first_k) {
        const int lane = threadIdx.x % WARP, line_stride = ALONG_K ? operand.row_stride : 1;
        k_stride = ALONG_K ? 1 : operand.col_stride;
        is_wide = is_aligned(operand.data, 16) &&
                  (ALONG_K ? line_stride % 4 == 0 : k_stride % 4 == 0 && operand.rows % RUN == 0);
        const int last = operand.rows - (is_wide && !ALONG_K ? RUN : 1), start = min(first_line, last);
        next = operand.address(start, first_k + lane % 4 * 4);
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            const int within_run = is_wide && !ALONG_K ? slot % RUN : 0;
            offsets[slot] = (min(line(lane / 4, slot) - within_run, last - start) + within_run) * line_stride;
        }
    }

    // Reads COUNT panels, of which the first `k_left` steps lie inside the operand, and moves `k_step` on.
    template <int COUNT>
    __device__ __forceinline__ void read(Panel (&panels)[COUNT], int k_left, int k_step) {
        if (is_wide && k_left >= COUNT * STEP) {
#pragma unroll
            for (int p = 0; p < COUNT; p++) read_wide(panels[p], next + p * STEP * k_stride);
        } else {
#pragma unroll
            for (int e = 0; e < COUNT * 4; e++) {
                const int k = e / 4 * STEP + e % 4;
#pragma unroll
                for (int slot = 0; slot < SLOTS; slot++)
                    panels[e / 4][slot][e % 4] =
                        int(threadIdx.x % 4) * 4 + k < k_left ? __ldg(next + k * k_stride + offsets[slot]) : 0.0f;
            }
        }
        next += k_step * k_stride;
    }

    __device__ __forceinline__ void read_wide(Panel& panel, const float* first) const {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot += ALONG_K ? 1 : RUN) {
            if constexpr (ALONG_K) {
                const float4 quad = __ldg(&quad_at(first + offsets[slot]));
                panel[slot][0] = quad.x, panel[slot][1] = quad.y, panel[slot][2] = quad.z, panel[slot][3] = quad.w;
            } else {
#pragma unroll
                for (int k = 0; k < 4; k++) {
                    const float* run = first + offsets[slot] + k * k_stride;
                    if constexpr (RUN == 4) {
                        const float4 quad = __ldg(&quad_at(run));
                        panel[slot][k] = quad.x, panel[slot + 1][k] = quad.y, panel[slot + 2][k] = quad.z,
                        panel[slot + 3][k] = quad.w;
                    } else {
                        const float2 pair = __ldg((const float2*)run);
                        panel[slot][k] = pair.x, panel[slot + 1][k] = pair.y;
                    }
                }
            }
        }
    }
};
