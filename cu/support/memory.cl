// What the OpenCL back end does to buffers between timed runs.

// Sets *differs if any of `count` words is not the same in both. Over a buffer larger than the cache, it evicts the rest.
__kernel void compare_words(__global const uint* a, ulong a_first, __global const uint* b, ulong b_first, ulong count,
                            __global uint* differs) {
    const ulong i = get_global_id(0);
    if (i < count && a[a_first + i] != b[b_first + i]) atomic_or(differs, 1u);
}
