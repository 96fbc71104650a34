// Scales for lines that are split as they stream past, before their largest values are known.
//
// A line keeps its scale until a value would not fit it, and then the scale rises, as the maximum does in an online
// softmax. On most data that happens at the first step and seldom again.
#pragma once
#include "../../split/halves.cuh"

// Two lines that four neighbouring lanes share.
struct RisingScales {
    static constexpr float ROOM = 3.99f;  // norm per scale. FP16 ends just under 4 / NORM_UNIT
    int scales[2] = {LEAST_SCALE, LEAST_SCALE};
    Magnitudes seen[2];

    // Takes in this lane's values of one step. Returns whether a scale has risen in any lane of the warp.
    template <int COUNT>
    __device__ __forceinline__ bool fit(const float (&values)[2][COUNT]) {
        Magnitudes of_step[2];
        bool is_too_large = false;
#pragma unroll
        for (int line = 0; line < 2; line++) {
            of_step[line].smallest = seen[line].smallest;
#pragma unroll
            for (const float value : values[line]) of_step[line].take(value);
            seen[line] = {seen[line].norm + of_step[line].norm, of_step[line].smallest};
            is_too_large |= of_step[line].norm > room_of(line);
        }
        if (!__any_sync(~0u, is_too_large)) return false;
#pragma unroll
        for (int line = 0; line < 2; line++) {
            float norm = of_step[line].norm;
            norm = fmaxf(norm, __shfl_xor_sync(~0u, norm, 1)), norm = fmaxf(norm, __shfl_xor_sync(~0u, norm, 2));
            if (norm > room_of(line)) scales[line] = scale_for(norm);
        }
        return true;
    }

    __device__ float room_of(int line) const { return ROOM * __int_as_float(scales[line] << 23); }

    // Sums up all that the line has held. The whole warp calls this.
    __device__ __forceinline__ Run whole_line(int line) const { return Run::of(scales[line], seen[line].joined<4>()); }
};
