// The product as a first course writes it: three loops on one core. Strides count elements.
extern "C" void cpu_loop(const float* A, const float* B, float* C, float alpha, float beta, long long M, long long N,
                         long long K, long long a_row, long long a_col, long long b_row, long long b_col,
                         long long c_row) {
    if (alpha == 0) K = 0;
    for (long long row = 0; row < M; row++) {
        for (long long col = 0; col < N; col++) {
            float sum = 0;
            for (long long k = 0; k < K; k++) sum += A[row * a_row + k * a_col] * B[k * b_row + col * b_col];
            float& c = C[row * c_row + col];
            c = beta == 0 ? alpha * sum : alpha * sum + beta * c;
        }
    }
}
