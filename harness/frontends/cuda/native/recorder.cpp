// A stand-in for the CUDA runtime that logs each request of a launcher as one line of JSON. It needs no GPU.
//
//   recorder LIBRARY LOG SMS SHARED_BYTES ARCH VALUE...
//
// Device addresses are made up, so a launcher that reads a matrix on the host crashes.
// recorded.py turns the log into a plan.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <exception>

#include "tensor_map.h"
#include "ladder_value.h"

namespace {

// As in recorder.py. Buffers 0 to 2 are A, B and C.
constexpr uintptr_t MADE_UP = uintptr_t{0x7add} << 48, BUFFER_SPAN = uintptr_t{1} << 40;
constexpr int MOST_BUFFERS = 256, MOST_KERNELS = 4096, MOST_STEPS = 4096, MOST_UPLOAD_BYTES = 1 << 16;
constexpr rlim_t MOST_HOST_BYTES = 1 << 30;  // on a size that it was not written for, a launcher may allocate for ever

struct Kernel {
    const void* stub;
    const char* name;
    int most_dynamic_bytes;
};

FILE* log_file;
char* library_base;
int processors, shared_bytes, arch, buffers = 3, steps, kernel_count;
Kernel kernels[MOST_KERNELS];
cudaLaunchConfig_t pending;

bool is_on_device(const void* address) { return uintptr_t(address) - MADE_UP < MOST_BUFFERS * BUFFER_SPAN; }

Kernel& kernel_at(const void* stub) {
    for (int i = 0; i < kernel_count; i++)
        if (kernels[i].stub == stub) return kernels[i];
    ladder_unsupported("launches a kernel that its file does not define");
}

void begin_step(const char* kind) {
    if (++steps > MOST_STEPS) ladder_unsupported("makes thousands of launches and copies");
    fprintf(log_file, "{\"kind\": \"%s\"", kind);
}

void end_step() { fputs("}\n", log_file), fflush(log_file); }

void write_bytes(const void* start, size_t count) {
    fputc('"', log_file);
    for (size_t i = 0; i < count; i++) fprintf(log_file, "%02x", static_cast<const unsigned char*>(start)[i]);
    fputc('"', log_file);
}

// The sizes of a kernel's parameters are in the PTX, which the harness has read: one line per kernel on stdin.
const char* parameter_sizes(const char* name) {
    static char* table;
    static size_t room;
    if (!table && getdelim(&table, &room, 0, stdin) < 0) exit(1);
    for (const char* at = table; (at = strstr(at, name)); at++)
        if (at[-1] == '\n' && at[strlen(name)] == ':') return at + strlen(name) + 1;
    ladder_unsupported("launches a kernel that is not in its PTX");
}

cudaError_t launch(const void* stub, const cudaLaunchConfig_t& config, void** arguments) {
    const Kernel& kernel = kernel_at(stub);
    const dim3 grid = config.gridDim, block = config.blockDim;
    for (unsigned i = 0; i < config.numAttrs; i++)
        if (config.attrs[i].id == cudaLaunchAttributeCooperative && config.attrs[i].val.cooperative)
            ladder_unsupported("makes a cooperative launch");
    const char* sizes = parameter_sizes(kernel.name);
    begin_step("launch");
    fprintf(log_file, ", \"kernel\": \"%s\", \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u]", kernel.name, grid.x,
            grid.y, grid.z, block.x, block.y, block.z);
    fprintf(log_file, ", \"shared_bytes\": %zu, \"most_shared_bytes\": %d", config.dynamicSmemBytes,
            kernel.most_dynamic_bytes);
    for (unsigned i = 0; i < config.numAttrs; i++)
        if (const auto& size = config.attrs[i].val.clusterDim;
            config.attrs[i].id == cudaLaunchAttributeClusterDimension)
            fprintf(log_file, ", \"cluster\": [%u, %u, %u]", size.x, size.y, size.z);
    fputs(", \"arguments\": [", log_file);
    for (int i = 0; *sizes == ' '; i++)
        fputs(i ? ", " : "", log_file), write_bytes(arguments[i], strtoul(sizes, const_cast<char**>(&sizes), 10));
    fputs("], \"callers\": [", log_file);
    void* stack[16];
    for (int i = 0, depth = backtrace(stack, 16); i < depth; i++)
        fprintf(log_file, "%s%td", i ? ", " : "", static_cast<char*>(stack[i]) - library_base);
    fputs("]", log_file), end_step();
    return cudaSuccess;
}

cudaError_t copy(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height) {
    if (!is_on_device(to) && is_on_device(from)) ladder_unsupported("reads results back to the host");
    if (!is_on_device(to)) {
        for (size_t row = 0; row < height; row++)
            memmove(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
    } else if (is_on_device(from)) {
        begin_step("copy");
        fprintf(log_file, ", \"to\": %zu, \"source\": %zu, \"pitches\": [%zu, %zu], \"width\": %zu, \"height\": %zu",
                size_t(to), size_t(from), to_pitch, from_pitch, width, height);
        end_step();
    } else {
        if (height != 1 || width > MOST_UPLOAD_BYTES) ladder_unsupported("uploads a large array of its own");
        begin_step("upload");
        fprintf(log_file, ", \"to\": %zu, \"data\": ", size_t(to)), write_bytes(from, width), end_step();
    }
    return cudaSuccess;
}

int attribute(int which) {
    switch (which) {
        case cudaDevAttrMultiProcessorCount:
            return processors;
        case cudaDevAttrComputeCapabilityMajor:
            return arch / 10;
        case cudaDevAttrComputeCapabilityMinor:
            return arch % 10;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin:
            return shared_bytes;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
            return shared_bytes + 1024;
        case cudaDevAttrMaxSharedMemoryPerBlock:
            return 48 << 10;
        case cudaDevAttrMaxThreadsPerBlock:
        case cudaDevAttrMaxBlockDimX:
        case cudaDevAttrMaxBlockDimY:
            return 1024;
        case cudaDevAttrMaxBlockDimZ:
            return 64;
        case cudaDevAttrMaxGridDimX:
            return 0x7fffffff;
        case cudaDevAttrMaxGridDimY:
        case cudaDevAttrMaxGridDimZ:
            return 65535;
        case cudaDevAttrMaxThreadsPerMultiProcessor:
            return 2048;
        case cudaDevAttrMaxRegistersPerBlock:
        case cudaDevAttrMaxRegistersPerMultiprocessor:
            return 65536;
        case cudaDevAttrWarpSize:
            return 32;
        case cudaDevAttrL2CacheSize:
            return 32 << 20;
        case cudaDevAttrClusterLaunch:
            return arch >= 90;
        default:
            ladder_unsupported("asks the device for an attribute that the recorder does not know");
    }
}

}  // namespace

extern "C" {

void ladder_returns(const void* address) {
    begin_step("return"), fprintf(log_file, ", \"address\": %zu", size_t(address)), end_step();
}

void ladder_unsupported(const char* action) {
    fprintf(log_file, "{\"kind\": \"unsupported\", \"action\": \"%s\"}\n", action), fflush(log_file);
    _exit(0);
}

// What nvcc's generated code calls. CUDA 12 launches by the stub, and CUDA 13 first asks for a handle.
void** __cudaRegisterFatBinary(void*) {
    static void* handle;
    return &handle;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}
void __cudaRegisterManagedVar() {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) {
    if (kernel_count < MOST_KERNELS) kernels[kernel_count++] = {stub, name, -1};
}
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void*) {
    return pending = {grid, block, shared}, 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void** stream) {
    return *grid = pending.gridDim, *block = pending.blockDim, *shared = pending.dynamicSmemBytes, *stream = nullptr,
           cudaSuccess;
}
cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t) {
    return launch(kernel, {grid, block, shared}, arguments);
}

// Launches.
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t) {
    return launch(kernel, {grid, block, shared}, arguments);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
    return launch(kernel, *config, arguments);
}
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {
    if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    return value > shared_bytes ? cudaErrorInvalidValue : (kernel_at(kernel).most_dynamic_bytes = value, cudaSuccess);
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
    memset(attributes, 0, sizeof *attributes);
    return attributes->maxThreadsPerBlock = 1024, attributes->numRegs = 32, cudaSuccess;
}
// Registers are not known here, so this is what threads and dynamic shared memory allow.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int threads, size_t shared,
                                                                   unsigned) {
    const int by_threads = 2048 / (threads < 64 ? 64 : threads), by_memory = (shared_bytes + 1024) / (shared + 1024);
    return *blocks = by_threads < by_memory ? by_threads : by_memory, cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, 0);
}

// Memory.
cudaError_t cudaMalloc(void** address, size_t bytes) {
    if (buffers == MOST_BUFFERS) ladder_unsupported("allocates hundreds of buffers");
    *address = reinterpret_cast<void*>(MADE_UP + buffers++ * BUFFER_SPAN + BUFFER_SPAN / 2);
    return begin_step("allocate"), fprintf(log_file, ", \"address\": %zu, \"nbytes\": %zu", size_t(*address), bytes),
           end_step(), cudaSuccess;
}
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t) { return cudaMalloc(address, bytes); }
cudaError_t cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
    return *pitch = (width + 511) / 512 * 512, cudaMalloc(address, *pitch * height);
}
cudaError_t cudaMallocHost(void** address, size_t bytes) { return *address = malloc(bytes), cudaSuccess; }
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) { return cudaMallocHost(address, bytes); }
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
    if (!is_on_device(to)) return cudaErrorInvalidValue;
    begin_step("fill");
    fprintf(log_file, ", \"to\": %zu, \"value\": %d, \"pitch\": %zu, \"width\": %zu, \"height\": %zu", size_t(to),
            value & 0xff, pitch, width, height);
    return end_step(), cudaSuccess;
}
cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t) {
    return cudaMemset2D(to, pitch, value, width, height);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) { return cudaMemset2D(to, 0, value, bytes, 1); }
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) { return cudaMemset(to, value, bytes); }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
    return copy(to, 0, from, 0, bytes, 1);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
    return copy(to, 0, from, 0, bytes, 1);
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind) {
    return copy(to, to_pitch, from, from_pitch, width, height);
}
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind, cudaStream_t) {
    return copy(to, to_pitch, from, from_pitch, width, height);
}

// The device.
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
    return *value = attribute(which), cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) {
    memset(device, 0, sizeof *device);
    device->major = arch / 10, device->minor = arch % 10, device->multiProcessorCount = processors,
    device->warpSize = 32;
    device->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock),
    device->sharedMemPerBlockOptin = shared_bytes;
    device->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    device->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock),
    device->l2CacheSize = attribute(cudaDevAttrL2CacheSize);
    device->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
    device->regsPerBlock = device->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
    for (int axis = 0; axis < 3; axis++)
        device->maxThreadsDim[axis] = attribute(cudaDevAttrMaxBlockDimX + axis),
        device->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
    return cudaSuccess;
}
const char* cudaGetErrorString(cudaError_t error) { return error ? "invalid argument" : "no error"; }
const char* cudaGetErrorName(cudaError_t error) { return error ? "cudaErrorInvalidValue" : "cudaSuccess"; }
CUresult cuGetErrorString(CUresult error, const char** text) {
    return *text = cudaGetErrorString(cudaError_t(error)), CUDA_SUCCESS;
}
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return *ms = 1, cudaSuccess; }

// Tensor maps, with the checks of the driver's documentation.
CUresult cuTensorMapEncodeTiled(CUtensorMap* out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
    constexpr uint8_t BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};  // by CUtensorMapDataType
    if (type >= sizeof BYTES || swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
        ladder_unsupported("makes a tensor map of a kind that is newer than Hopper");
    const unsigned row_bytes = box[0] * BYTES[type];
    bool is_valid = rank >= 1 && rank <= 5 && uintptr_t(address) % 16 == 0 && row_bytes % 16 == 0 &&
                    (!swizzle || row_bytes <= 16u << swizzle);
    TensorMap map = {TensorMap::MARK, uintptr_t(address)};
    for (unsigned axis = 0; is_valid && axis < rank; axis++) {
        is_valid = sizes[axis] - 1 < 1ull << 32 && box[axis] - 1 < 256 && element_strides[axis] - 1 < 8 &&
                   (!axis || strides[axis - 1] % 16 == 0);
        map.last[axis] = sizes[axis] - 1, map.box[axis] = box[axis], map.element_strides[axis] = element_strides[axis];
        if (axis) map.strides[axis - 1] = strides[axis - 1];
    }
    map.data_type = type, map.element_bytes = BYTES[type], map.rank = rank, map.interleave = interleave;
    map.swizzle = swizzle, map.l2_promotion = promotion, map.fills_with_nan = fill;
    memset(out, 0, sizeof *out);
    if (!is_valid) return CUDA_ERROR_INVALID_VALUE;
    return memcpy(out, &map, sizeof map), CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
    if (!(*function = dlsym(RTLD_DEFAULT, name)))
        ladder_unsupported("asks the driver for a function that the recorder does not have");
    if (status) *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
    return cudaGetDriverEntryPointByVersion(name, function, 0, flags, status);
}

// Steps run in the order they were asked for, so streams and events need do nothing.
int ladder_succeed() { return 0; }
}

#define DOES_NOTHING(name) extern "C" int ladder_##name() __asm__(#name) __attribute__((alias("ladder_succeed")));
DOES_NOTHING(cudaGetLastError)
DOES_NOTHING(cudaPeekAtLastError)
DOES_NOTHING(cudaSetDevice)
DOES_NOTHING(cudaDeviceSynchronize)
DOES_NOTHING(cudaDeviceSetCacheConfig)
DOES_NOTHING(cudaDeviceSetLimit)
DOES_NOTHING(cudaFuncSetCacheConfig)
DOES_NOTHING(cudaFuncSetSharedMemConfig)
DOES_NOTHING(cudaFree)
DOES_NOTHING(cudaFreeAsync)
DOES_NOTHING(cudaFreeHost)
DOES_NOTHING(cudaHostRegister)
DOES_NOTHING(cudaHostUnregister)
DOES_NOTHING(cudaStreamCreate)
DOES_NOTHING(cudaStreamCreateWithFlags)
DOES_NOTHING(cudaStreamCreateWithPriority)
DOES_NOTHING(cudaStreamDestroy)
DOES_NOTHING(cudaStreamSetAttribute)
DOES_NOTHING(cudaStreamSynchronize)
DOES_NOTHING(cudaStreamWaitEvent)
DOES_NOTHING(cudaEventCreate)
DOES_NOTHING(cudaEventCreateWithFlags)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventRecord)
DOES_NOTHING(cudaEventSynchronize)
DOES_NOTHING(cudaProfilerStart)
DOES_NOTHING(cudaProfilerStop)
DOES_NOTHING(cuInit)

int main(int count, char** words) {
    const rlimit memory = {MOST_HOST_BYTES, MOST_HOST_BYTES};
    setrlimit(RLIMIT_DATA, &memory);
    log_file = fopen(words[2], "w");
    processors = atoi(words[3]), shared_bytes = atoi(words[4]), arch = atoi(words[5]);
    auto* values = static_cast<LadderValue*>(calloc(count, sizeof(LadderValue)));
    for (LadderValue* value = values; value < values + count - 6; value++)
        sscanf(words[6 + (value - values)], "%lld,%lf,%d,%d,%lld,%lld,%lld,%lld", &value->integer, &value->real,
               &value->is_scalar, &value->element, value->sizes, value->sizes + 1, value->strides, value->strides + 1);
    void* library = dlopen(words[1], RTLD_LAZY);  // so that it may name what it never calls
    if (!library) return fputs(dlerror(), stderr), 127;
    void* call = dlsym(library, "ladder_call");
    Dl_info place;
    dladdr(call, &place), library_base = static_cast<char*>(place.dli_fbase);
    try {
        reinterpret_cast<void (*)(const LadderValue*)>(call)(values);
    } catch (const std::exception& error) {
        return fputs(error.what(), stderr), 1;
    }
    begin_step("end"), end_step();
    fflush(nullptr), _exit(0);
}
