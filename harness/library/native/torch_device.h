// What differs between the extension for a GPU and that for the emulator, which takes tensors on the CPU.
#pragma once
#include <ATen/core/Tensor.h>

#if ON_CPU
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/baddbmm_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/empty_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
namespace original = at::cpu;
constexpr c10::DeviceType DEVICE = c10::kCPU;
constexpr c10::DispatchKey KEY = c10::DispatchKey::CPU;
constexpr const char* OWN_NAMESPACE = "gemm_ladder_cpu";
static void* current_stream(int) { return nullptr; }
#else
#include <ATen/ops/addmm_cuda_dispatch.h>
#include <ATen/ops/baddbmm_cuda_dispatch.h>
#include <ATen/ops/bmm_cuda_dispatch.h>
#include <ATen/ops/empty_cuda_dispatch.h>
#include <ATen/ops/mm_cuda_dispatch.h>
namespace original = at::cuda;
constexpr c10::DeviceType DEVICE = c10::kCUDA;
constexpr c10::DispatchKey KEY = c10::DispatchKey::CUDA;
constexpr const char* OWN_NAMESPACE = "gemm_ladder";
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);  // needs no CUDA header
static void* current_stream(int device) {
    void* stream = nullptr;
    TORCH_CHECK(aoti_torch_get_current_cuda_stream(device, &stream) == 0, "gemm-ladder: there is no current stream");
    return stream;
}
#endif
