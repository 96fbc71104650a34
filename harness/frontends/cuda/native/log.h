// The recorder's log, which has one line of JSON per request. requests.py reads the same fields.
#pragma once
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ladder_value.h"

constexpr int MOST_REQUESTS = 16384;

FILE* log_file;
int request_count, sampled_requests;  // if the second is not 0, the run ends after so many
size_t library_start, library_bytes;  // 0 while the initialisers of its globals run
cudaError_t last_error;
int queued_count;  // launches, and copies and memsets that the host does not wait for

// Returns an error to the launcher, and keeps it for cudaGetLastError.
cudaError_t refused(cudaError_t error) { return last_error = error; }

__attribute__((format(printf, 1, 2))) void write_fields(const char* format, ...) {
    va_list values;
    va_start(values, format), vfprintf(log_file, format, values), va_end(values);
}

void write_bytes(const void* start, size_t count) {
    fputc('"', log_file);
    for (size_t i = 0; i < count; i++) fprintf(log_file, "%02x", static_cast<const unsigned char*>(start)[i]);
    fputc('"', log_file);
}

// Starts a line with the calls that led here, as offsets into the launcher's library.
void begin_request(const char* kind) {
    if (sampled_requests && request_count == sampled_requests)
        write_fields("{\"kind\": \"end\", \"hash_of_c\": 0}\n"), fflush(log_file), _exit(0);
    if (++request_count > MOST_REQUESTS) ladder_unsupported("makes thousands of launches and copies");
    if (syscall(SYS_gettid) != getpid()) ladder_unsupported("calls CUDA from several threads");
    write_fields(R"({"kind": "%s", "callers": [)", kind);
    void* stack[20];
    const char* separator = "";
    for (int i = 0, depth = backtrace(stack, 20); i < depth; i++)
        if (const size_t offset = size_t(stack[i]) - library_start; offset < library_bytes)
            write_fields("%s%zu", separator, offset), separator = ", ";
    fputc(']', log_file);
}

cudaError_t end_request() { return fputs("}\n", log_file), fflush(log_file), cudaSuccess; }

#define LOG_REQUEST(kind, ...) (begin_request(kind), write_fields(", " __VA_ARGS__), end_request())

// Gives one of CUDA's names to a function of ours, whatever parameters the headers declare.
#define DEFINED_AS(name, ours) extern "C" int ladder_##name() __asm__(#name) __attribute__((alias(#ours)));

// Defines a function that only tunes the speed, and so has nothing to record.
#define ONLY_A_HINT(name) extern "C" int ladder_##name() __asm__(#name) __attribute__((alias("ladder_succeed")));

extern "C" {

int ladder_succeed() { return 0; }

void ladder_unsupported(const char* action) {
    write_fields("\n{\"kind\": \"unsupported\", \"action\": \"%s\"", action), end_request();
    _exit(0);
}

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() {
    const cudaError_t error = last_error;
    return last_error = cudaSuccess, error;
}
const char* cudaGetErrorString(cudaError_t error) {
    return !error ? "no error" : error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}
const char* cudaGetErrorName(cudaError_t error) {
    return !error                               ? "cudaSuccess"
           : error == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation"
                                                : "cudaErrorInvalidValue";
}
CUresult cuGetErrorString(CUresult error, const char** text) {
    return *text = cudaGetErrorString(cudaError_t(error)), CUDA_SUCCESS;
}
}
