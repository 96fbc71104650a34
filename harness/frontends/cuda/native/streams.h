// Streams and events. They are only logged, and stream_order.py works out what waits for what.
#pragma once
#include "log.h"

// As in requests.py. The host counts as a stream. Handles below 16 are CUDA's own, such as cudaStreamPerThread.
const cudaStream_t HOST = reinterpret_cast<cudaStream_t>(-1), EVERY_STREAM = reinterpret_cast<cudaStream_t>(-2);
long next_handle = 16;

long number_of(cudaStream_t stream) { return stream == cudaStreamLegacy ? 0 : long(stream); }

template <class Handle>
cudaError_t create(Handle* handle, bool is_blocking) {
    *handle = reinterpret_cast<Handle>(next_handle++);
    return LOG_REQUEST("create", R"("handle": %ld, "is_blocking": %s)", long(*handle), is_blocking ? "true" : "false");
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return create(stream, !(flags & cudaStreamNonBlocking));
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return create(event, false); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return create(event, false); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return LOG_REQUEST("destroy", R"("handle": %ld)", long(stream)); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return LOG_REQUEST("destroy", R"("handle": %ld)", long(event)); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return LOG_REQUEST("mark", R"("event": %ld, "stream": %ld)", long(event), number_of(stream));
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
    return cudaEventRecord(event, stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return LOG_REQUEST("wait", R"("event": %ld, "stream": %ld)", long(event), number_of(stream));
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaStreamWaitEvent(HOST, event, 0); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return LOG_REQUEST("synchronize", R"("stream": %ld)", number_of(stream));
}
cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(EVERY_STREAM); }
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return *ms = 1, cudaSuccess; }

// A query answers that the work is done, so the host has waited for it.
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
}

ONLY_A_HINT(cudaStreamSetAttribute)
