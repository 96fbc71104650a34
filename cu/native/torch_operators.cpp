// Takes over PyTorch's float32 matrix products, below autograd, and hands back those that it should not take.
//
// harness/torch/ builds this against the installed PyTorch, and loads it with ctypes. Python is asked once for each
// new product what to do with it; after that a call looks up the answer, takes scratch memory and launches.
#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <atomic>
#include <cmath>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <unordered_map>

#if ON_CPU  // for the emulator
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/baddbmm_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/empty_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
namespace original = at::cpu;
constexpr c10::DeviceType DEVICE = c10::kCPU;
constexpr c10::DispatchKey KEY = c10::DispatchKey::CPU;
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
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);  // needs no CUDA header
static void* current_stream(int device) {
    void* stream = nullptr;
    TORCH_CHECK(aoti_torch_get_current_cuda_stream(device, &stream) == 0, "gemm-ladder: there is no current stream");
    return stream;
}
#endif

using at::Scalar;
using at::Tensor;

// harness/torch/native.py has the same three.
enum Outcome : int64_t { TAKEN, SLOWER, RARE, FAILED, OTHER_TYPE, TF32, UNUSUAL, INTERRUPTED };

// Without padding, so that its bytes can be hashed. Strides count elements: between members, rows and columns.
struct Product {
    int64_t device, members, m, n, k, strides[3][3], has_bias;
    float alpha, beta;

    std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
    bool operator==(const Product& other) const { return bytes() == other.bytes(); }
};

struct Route {
    Outcome outcome = RARE;
    int (*start)(const void* program, const uint64_t* buffers, void* stream);
    const void* program;
    int64_t scratch_bytes;
};

namespace {

// Planning takes about a millisecond. Once a program has shown this many shapes, it probably has a new one at every
// step, and a product is planned only when its calls have added up to work that can repay that.
constexpr size_t PLANNED_AT_ONCE = 512, MOST_KNOWN = 1 << 16;
constexpr double WORTH_PLANNING = 2e11;  // multiply-adds

struct Known {
    Route route;
    std::atomic<int64_t> calls{0};
};

struct Hash {
    size_t operator()(const Product& product) const { return std::hash<std::string_view>()(product.bytes()); }
};

std::shared_mutex mutex;
std::unordered_map<Product, Known, Hash> products;
std::atomic<int64_t> unlisted[INTERRUPTED];  // calls that never became an entry of `products`
void (*decide)(const Product*, Route*);
bool takes_all;
torch::Library* library;

// No lock is held while Python decides, since that waits for the GIL.
Route route_of(const Product& product) {
    int64_t calls = 1;
    bool is_new = true;
    size_t count;
    Route route;
    {
        const std::shared_lock lock(mutex);
        count = products.size();
        if (const auto found = products.find(product); found != products.end())
            calls = ++found->second.calls, route = found->second.route, is_new = false;
    }
    if (route.outcome != RARE) return route;
    const double work = double(calls) * product.members * product.m * product.n * product.k;
    if (takes_all || count < PLANNED_AT_ONCE || work >= WORTH_PLANNING) decide(&product, &route);
    if (route.outcome == INTERRUPTED) return route;
    const std::unique_lock lock(mutex);
    if (is_new && count >= MOST_KNOWN && route.outcome == RARE) return unlisted[RARE]++, route;
    Known& known = products[product];
    known.route = route, known.calls += is_new;
    return route;
}

// Whether its elements are in memory as its strides say. A freed or a wrapped tensor's are not.
bool is_plain(const Tensor& tensor, c10::Device device) {
    if (tensor.device() != device || tensor.layout() != at::kStrided || !tensor.has_storage() || tensor.is_neg())
        return false;
    int64_t last = tensor.storage_offset();
    for (int64_t i = 0; i < tensor.dim(); i++) last += (tensor.size(i) - 1) * tensor.stride(i);
    const c10::Storage& storage = tensor.storage();
    return tensor.numel() > 0 && int64_t(storage.nbytes()) > 4 * last && storage.data() &&
           uintptr_t(storage.data()) % 4 == 0;
}

// out = alpha * a @ b + beta * addend, for matrices or for batches. `out` may be undefined.
struct Call {
    int rank;
    const Tensor &a, &b;
    const Tensor* addend = nullptr;
    Scalar beta = 0, alpha = 1;

    c10::SmallVector<int64_t, 3> shape() const {
        if (rank == 2) return {a.size(0), b.size(1)};
        return {a.size(0), a.size(1), b.size(2)};
    }

    // PyTorch also gets whatever it would refuse, so that its own error is raised.
    Outcome obstacle(const Tensor& out) const {
        for (const Tensor* each : {&a, &b, addend, &out})
            if (each && each->defined() && each->scalar_type() != at::kFloat) return OTHER_TYPE;
        if (at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
            at::Float32Precision::TF32)
            return TF32;
        const c10::Device device = a.device();
        if (a.dim() != rank || b.dim() != rank || device.type() != DEVICE || !is_plain(a, device) ||
            !is_plain(b, device))
            return UNUSUAL;
        if (a.size(-1) != b.size(-2) || (rank == 3 && a.size(0) != b.size(0))) return UNUSUAL;
        for (const Scalar& each : {alpha, beta})
            if (each.isComplex() || !std::isfinite(float(each.toDouble()))) return UNUSUAL;
        if (addend && !(is_plain(*addend, device) && at::is_expandable_to(addend->sizes(), shape()))) return UNUSUAL;
        if (!out.defined()) return TAKEN;
        if (!is_plain(out, device) || !out.sizes().equals(shape()) || !out.is_non_overlapping_and_dense())
            return UNUSUAL;
        const bool overlaps =
            out.is_alias_of(a) || out.is_alias_of(b) || (addend && out.is_alias_of(*addend) && !out.is_same(*addend));
        return overlaps ? UNUSUAL : TAKEN;
    }

    bool has_bias(const Tensor& out) const {
        return addend && beta.toDouble() == 1 && addend->dim() > 0 && addend->size(-1) == b.size(-1) &&
               addend->numel() == b.size(-1) && addend->is_contiguous() && !out.is_same(*addend);
    }

    Product product(const Tensor& out) const {
        const int64_t m = a.size(-2), n = b.size(-1);
        Product product = {a.device().index(), rank == 3 ? a.size(0) : 1, m, n, a.size(-1), {{}, {}, {m * n, n, 1}},
                           has_bias(out)};
        product.alpha = alpha.toDouble(), product.beta = product.has_bias ? 0 : beta.toDouble();
        const Tensor* tensors[] = {&a, &b, &out};
        for (int i = 0; i < 3 && tensors[i]->defined(); i++)
            for (int axis = 0; axis < rank; axis++) product.strides[i][3 - rank + axis] = tensors[i]->stride(axis);
        return product;
    }

    // Returns whether it has queued the product.
    bool run(Tensor& out) const {
        if (const Outcome why = obstacle(out); why != TAKEN) return unlisted[why]++, false;
        const Product described = product(out);
        const Route route = route_of(described);
        if (route.outcome != TAKEN) return false;

        const c10::DeviceGuard on_device(a.device());
        if (!out.defined()) out = original::empty(shape(), a.options());
        if (described.beta != 0 && !out.is_same(*addend)) out.copy_(*addend);
        // The allocator orders the reuse of memory by stream, so the scratch may go back once the work is queued.
        const c10::DataPtr scratch = c10::GetAllocator(DEVICE)->allocate(route.scratch_bytes);
        const void* bias = described.has_bias ? addend->const_data_ptr() : nullptr;
        const uint64_t buffers[] = {uintptr_t(scratch.get()), uintptr_t(a.const_data_ptr()),
                                    uintptr_t(b.const_data_ptr()), uintptr_t(out.mutable_data_ptr()), uintptr_t(bias)};
        const int status = route.start(route.program, buffers, current_stream(a.device().index()));
        TORCH_CHECK(status == 0, "gemm-ladder: a launch failed with the CUDA driver's status ", status);
        return true;
    }
};

template <int RANK>
Tensor multiply(const Tensor& a, const Tensor& b) {
    if (Tensor out; Call{RANK, a, b}.run(out)) return out;
    return RANK == 2 ? original::mm(a, b) : original::bmm(a, b);
}

template <int RANK>
Tensor& multiply_out(const Tensor& a, const Tensor& b, Tensor& out) {
    if (Call{RANK, a, b}.run(out)) return out;
    return RANK == 2 ? original::mm_outf(a, b, out) : original::bmm_outf(a, b, out);
}

template <int RANK>
Tensor add(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
    if (Tensor out; Call{RANK, a, b, &addend, beta, alpha}.run(out)) return out;
    return RANK == 2 ? original::addmm(addend, a, b, beta, alpha) : original::baddbmm(addend, a, b, beta, alpha);
}

template <int RANK>
Tensor& add_out(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha,
                Tensor& out) {
    if (Call{RANK, a, b, &addend, beta, alpha}.run(out)) return out;
    return RANK == 2 ? original::addmm_outf(addend, a, b, beta, alpha, out)
                     : original::baddbmm_outf(addend, a, b, beta, alpha, out);
}

template <int RANK>
Tensor& add_in_place(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
    if (Call{RANK, a, b, &out, beta, alpha}.run(out)) return out;
    return RANK == 2 ? original::addmm_(out, a, b, beta, alpha) : original::baddbmm_(out, a, b, beta, alpha);
}

// PyTorch warns that a kernel is overridden, which is what the user has asked for.
struct Silence : c10::WarningHandler {
    void process(const c10::Warning&) override {}
};

}  // namespace

// Python calls these one at a time.
extern "C" {

void ladder_enable(void (*decider)(const Product*, Route*), bool all) {
    {
        const std::unique_lock lock(mutex);
        if (all != takes_all) products.clear();
        for (auto& [product, known] : products) known.calls = 0;
        for (auto& calls : unlisted) calls = 0;
        decide = decider, takes_all = all;
    }
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
    library = new torch::Library(torch::Library::IMPL, "aten", KEY, __FILE__, __LINE__);
    library->impl("mm", TORCH_FN(multiply<2>)).impl("bmm", TORCH_FN(multiply<3>));
    library->impl("mm.out", TORCH_FN(multiply_out<2>)).impl("bmm.out", TORCH_FN(multiply_out<3>));
    library->impl("addmm", TORCH_FN(add<2>)).impl("baddbmm", TORCH_FN(add<3>));
    library->impl("addmm.out", TORCH_FN(add_out<2>)).impl("baddbmm.out", TORCH_FN(add_out<3>));
    library->impl("addmm_", TORCH_FN(add_in_place<2>)).impl("baddbmm_", TORCH_FN(add_in_place<3>));
}

void ladder_disable() { delete library, library = nullptr; }

// Tells of every call since the last ladder_enable. The product is null for those that have no entry.
void ladder_list(void (*tell)(const Product*, Outcome, int64_t calls)) {
    std::vector<std::tuple<Product, Outcome, int64_t>> entries;
    {
        const std::shared_lock lock(mutex);
        for (const auto& [product, known] : products) entries.emplace_back(product, known.route.outcome, known.calls);
    }
    for (const auto& [product, outcome, calls] : entries) tell(&product, outcome, calls);
    for (int outcome = 0; outcome < INTERRUPTED; outcome++) tell(nullptr, Outcome(outcome), unlisted[outcome]);
}
}
