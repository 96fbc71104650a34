import pytest

PLAIN = """template <int T>
__global__ void product(const float* A, const float* B, float* C, int M, int N, int K) {
    const int row = blockIdx.y * T + threadIdx.y, col = blockIdx.x * T + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
}
#define UP(size) (((size) + 15) / 16)
"""


@pytest.fixture
def program(tmp_path):
    """Writes a right kernel, and from line 10 on the host code given."""

    def write(host_code, name="mine.cu"):
        (tmp_path / name).write_text(PLAIN + host_code)
        return tmp_path / name

    return write
