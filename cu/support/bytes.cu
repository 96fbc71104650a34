// A launcher's cudaMemset and cudaMemcpy, as kernels, so that a plan holds nothing but launches.
#include "../include/rung.cuh"

constexpr int THREADS = 256;

// Calls `move(row, byte)` for each piece of a rectangle of bytes. The pieces are as wide as T.
template <class T, class Move>
__device__ void for_each_piece(size_t width, size_t height, Move move) {
    const size_t across = width / sizeof(T);
    for (size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x; i < across * height; i += size_t(gridDim.x) * THREADS)
        height == 1 ? move(0, i * sizeof(T)) : move(i / across, i % across * sizeof(T));
}

// A null `from` stands for `value` in every byte.
template <class T>
__device__ void move_pieces(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t height,
                            T value) {
    for_each_piece<T>(width, height, [=](size_t row, size_t byte) {
        *reinterpret_cast<T*>(to + row * to_pitch + byte) =
            from ? *reinterpret_cast<const T*>(from + row * from_pitch + byte) : value;
    });
}

extern "C" __global__ void move_bytes(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                                      size_t height, unsigned byte) {
    const size_t all = size_t(to) | to_pitch | size_t(from) | from_pitch | width;
    const unsigned word = byte * 0x01010101;
    if (all % 16 == 0)
        move_pieces(to, to_pitch, from, from_pitch, width, height, uint4{word, word, word, word});
    else if (all % 4 == 0)
        move_pieces(to, to_pitch, from, from_pitch, width, height, word);
    else
        move_pieces(to, to_pitch, from, from_pitch, width, height, char(byte));
}

LAUNCH(move_bytes, Launch().block(THREADS));

// What the host uploads, such as a tensor map, travels as an argument.
struct Upload {
    unsigned char bytes[1024];
};

extern "C" __global__ void upload_bytes(unsigned char* to, size_t count, const Upload upload) {
    for (size_t i = threadIdx.x; i < count; i += WARP) to[i] = upload.bytes[i];
}

LAUNCH(upload_bytes, Launch().block(WARP));
