// Stands in for the API that simpler gives to an orchestration. Each call only passes numbers and addresses on.
// `runtime/cpp_api.py` answers them, and knows the layouts of ChipTensor and TensorCreateInfo.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <__algorithm/max.h>
#include <__algorithm/min.h>

PTOLAB_EFFECT int64_t __ptolab_runtime(const char* name, ...);

#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))

namespace __ptolab {
template <class... T> __attribute__((always_inline)) int64_t ask(const char* name, T... words) {
    return __ptolab_runtime(name, (int64_t)words...);
}
}  // namespace __ptolab

enum class DataType : uint8_t { PTOLAB_DATA_TYPES };
enum class PredicateOp : uint8_t { NONE, PTOLAB_COMPARISONS };
enum class PTO2ScopeMode : uint8_t { AUTO, MANUAL };
enum { PTO2_ERROR_NONE, PTO2_ERROR_INVALID_ARGS = 5, PTO2_ERROR_EXPLICIT_ORCH_FATAL = 9 };
constexpr int32_t INVALID_KERNEL_ID = -1;
constexpr int MAX_TENSOR_DIMS = 5;

template <class T> uint64_t to_u64(T value) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}
template <class T> T from_u64(uint64_t bits) {
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
inline uint64_t get_element_size(DataType type) { return __ptolab::ask("element_size", type); }

struct ChipTensor {
    struct {
        uint64_t addr, size;
    } buffer;
    uint64_t start_offset;
    uint32_t ndims, shapes[MAX_TENSOR_DIMS], strides[MAX_TENSOR_DIMS];
    DataType dtype;
    bool manual_dep, is_contiguous;

    const ChipTensor& ref() const { return *this; }
    template <class T> T* data_as() const { return (T*)buffer.addr; }
    uint64_t numel() const { return __ptolab::ask("numel", this); }
    uint64_t nbytes() const { return numel() * get_element_size(dtype); }
    ChipTensor view(const uint32_t* extents, const uint32_t* offsets, bool manual = false) const {
        ChipTensor result;
        return __ptolab::ask("view", &result, this, extents, offsets, manual), result;
    }
    ChipTensor reshape(const uint32_t* extents, uint32_t rank, bool manual = false) const {
        ChipTensor result;
        return __ptolab::ask("reshape", &result, this, extents, rank, manual), result;
    }
    ChipTensor transpose(uint32_t first, uint32_t second, bool manual = false) const {
        ChipTensor result;
        return __ptolab::ask("transpose", &result, this, first, second, manual), result;
    }
};

inline ChipTensor make_tensor_external(void* data, const uint32_t* extents, uint32_t rank,
                                       DataType type = DataType::FLOAT32, bool manual = false) {
    ChipTensor result;
    return __ptolab::ask("external", &result, data, extents, rank, type, manual), result;
}

struct TensorCreateInfo {
    uint64_t initial_value = 0;
    uint32_t ndims, shapes[MAX_TENSOR_DIMS] = {};
    DataType dtype;
    bool manual_dep, has_initial_value = false;

    TensorCreateInfo(const uint32_t* extents, uint32_t rank, DataType type = DataType::FLOAT32, bool manual = false)
        : ndims(rank), dtype(type), manual_dep(manual) {
        for (uint32_t axis = 0; axis < rank && axis < MAX_TENSOR_DIMS; ++axis) shapes[axis] = extents[axis];
    }
    template <class T> void set_initial_value(T value) { initial_value = to_u64(value), has_initial_value = true; }
};

struct PTO2TaskId {
    uint64_t raw;
    static constexpr PTO2TaskId invalid() { return {~0ull}; }
    constexpr bool is_valid() const { return raw != ~0ull; }
    bool operator==(const PTO2TaskId&) const = default;
};

struct TaskOutputTensors {
    PTO2TaskId task = PTO2TaskId::invalid();
    PTO2TaskId task_id() const { return task; }
    const ChipTensor& get_ref(uint32_t index) const { return *(ChipTensor*)__ptolab::ask("output", task.raw, index); }
};

struct ChipTaskArgs {
    const ChipTensor& tensor(int index) const { return *(ChipTensor*)__ptolab::ask("tensor", index); }
    template <class T = uint64_t> T scalar(int index) const { return from_u64<T>(__ptolab::ask("scalar", index)); }
    int32_t tensor_count() const { return __ptolab::ask("tensor_count"); }
    int32_t scalar_count() const { return __ptolab::ask("scalar_count"); }
};

struct CoreTaskPredicate {
    struct {
        const ChipTensor* tensor;
        uint32_t ndims, indices[MAX_TENSOR_DIMS];
    } operand = {};
    PredicateOp op = PredicateOp::NONE;
    int64_t target = 0;
};

struct PTO2LaunchSpec {
    int64_t request = __ptolab::ask("request");
    void set_block_num(int32_t count) { __ptolab::ask("set_blocks", request, count); }
    void set_core_num(int32_t count) { set_block_num(count); }
    void set_require_sync_start(bool together) { __ptolab::ask("set_together", request, together); }
};

struct CoreTaskArgs {
    PTO2LaunchSpec launch_spec;

    CoreTaskArgs() = default;
    CoreTaskArgs(CoreTaskArgs&&) = default;  // there is no copy, which would share the request
    int64_t request() const { return launch_spec.request; }
    void reset() { launch_spec = {}; }
    const ChipTensor& tensor(int index) const { return *(ChipTensor*)__ptolab::ask("added_tensor", request(), index); }
    uint64_t scalar(int index) const { return __ptolab::ask("added_scalar", request(), index); }

    template <class... T> void add_input(const T&... tensors) { (add(0, tensors), ...); }
    template <class... T> void add_inout(const T&... tensors) { (add(1, tensors), ...); }
    template <class... T> void add_output(const T&... tensors) { (add(2, tensors), ...); }
    template <class... T> void add_no_dep(const T&... tensors) { (add(3, tensors), ...); }
    template <class... T> void add_scalar(T... values) { (__ptolab::ask("add_scalar", request(), to_u64(values)), ...); }
    template <class... T> void add_dep(T... tasks) { (__ptolab::ask("add_dep", request(), tasks.raw), ...); }
    void set_dependencies(const PTO2TaskId* tasks, uint32_t count) { __ptolab::ask("set_deps", request(), tasks, count); }
    void set_predicate(const CoreTaskPredicate& test) {
        auto& at = test.operand;
        __ptolab::ask("set_predicate", request(), at.tensor, at.ndims, at.indices, test.op, test.target);
    }
    void set_allow_early_resolve(bool = true) {}
    void set_task_timing_slot(int) {}
    template <class... T> void dump(const T&...) {}

  private:
    void add(int role, const ChipTensor& tensor) { __ptolab::ask("add_tensor", request(), role, &tensor); }
    void add(int, const TensorCreateInfo& info) { __ptolab::ask("add_new", request(), &info); }
};
template <size_t = 16> struct CoreTaskArgsWithDeps : CoreTaskArgs {};

struct MixedKernels {
    int32_t aic_kernel_id = INVALID_KERNEL_ID, aiv0_kernel_id = INVALID_KERNEL_ID, aiv1_kernel_id = INVALID_KERNEL_ID;
};

inline TaskOutputTensors rt_submit_task(const MixedKernels& ids, const CoreTaskArgs& args) {
    return {(uint64_t)__ptolab::ask("submit", args.request(), ids.aic_kernel_id, ids.aiv0_kernel_id, ids.aiv1_kernel_id)};
}
inline TaskOutputTensors rt_submit_aic_task(int32_t id, const CoreTaskArgs& args) { return rt_submit_task({id}, args); }
inline TaskOutputTensors rt_submit_aiv_task(int32_t id, const CoreTaskArgs& args) {
    return rt_submit_task({INVALID_KERNEL_ID, id}, args);
}
inline TaskOutputTensors rt_submit_dummy_task(const CoreTaskArgs& args) {
    return {(uint64_t)__ptolab::ask("submit", args.request())};
}
template <class... T> TaskOutputTensors alloc_tensors(const TensorCreateInfo& first, const T&... others) {
    return {(uint64_t)__ptolab::ask("allocate", &first, &static_cast<const TensorCreateInfo&>(others)...)};
}

template <class T = uint64_t> T get_tensor_data(const ChipTensor& tensor, uint32_t rank, const uint32_t* indices) {
    return from_u64<T>(__ptolab::ask("read", &tensor, rank, indices));
}
template <class T = uint64_t>
void set_tensor_data(const ChipTensor& tensor, uint32_t rank, const uint32_t* indices, T value) {
    __ptolab::ask("write", &tensor, rank, indices, to_u64(value));
}

inline void rt_scope_begin(PTO2ScopeMode mode = PTO2ScopeMode::AUTO) { __ptolab::ask("open_scope", mode); }
inline void rt_scope_end() { __ptolab::ask("close_scope"); }
struct PTO2ScopeGuard {
    explicit PTO2ScopeGuard(PTO2ScopeMode mode = PTO2ScopeMode::AUTO) { rt_scope_begin(mode); }
    ~PTO2ScopeGuard() { rt_scope_end(); }
};

inline int32_t rt_available_cluster_count() { return __ptolab::ask("clusters"); }
inline int32_t rt_available_aiv_count() { return __ptolab::ask("vector_cores"); }
inline bool rt_is_fatal() { return false; }  // a fatal error ends the run

struct PTO2OrchestrationConfig {
    int expected_arg_count;
};

#pragma clang attribute pop

#define PTOLAB_JOIN(a, b) a##b
#define PTOLAB_GUARD(number) PTO2ScopeGuard PTOLAB_JOIN(scope_, number)
#define PTO2_SCOPE_GUARD(...) PTOLAB_GUARD(__COUNTER__){__VA_ARGS__}
#define PTO2_SCOPE(...) if (PTO2_SCOPE_GUARD(__VA_ARGS__); true)
#define rt_report_fatal(code, ...) __ptolab_runtime("fatal", (int64_t)(code))
#define always_assert(condition) ((condition) ? (void)0 : __ptolab_assertion_failed(#condition))
#define debug_assert(condition) always_assert(condition)
#define LOG_ERROR(...) (void)0
#define LOG_WARN(...) (void)0
#define LOG_INFO(...) (void)0
#define LOG_DEBUG(...) (void)0
#define LOG_TIMING(...) (void)0
