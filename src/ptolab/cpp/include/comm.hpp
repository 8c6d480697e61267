// Communication between devices.

namespace pto::comm {

using Signal = GlobalTensor<int32_t, Shape<1, 1, 1, 1, 1>, Stride<1, 1, 1, 1, 1>>;
template <class T, class Extents, class Strides, Layout L = Layout::ND>
using GlobalSignal = GlobalTensor<T, Extents, Strides, L>;

template <int Rows, int Cols>
struct Signal2D : GlobalTensor<int32_t, Shape<1, 1, 1, Rows, Cols>, Stride<1, 1, 1, DYNAMIC, 1>> {
    Signal2D(int32_t* data, int stride = Cols) : Signal2D::GlobalTensor(data, {}, {stride}) {}
};

template <class Tensor> struct ParallelGroup {
    using value_type = Tensor;
    Tensor* tensors = nullptr;
    int nranks = 0, rootIdx = -1;

    ParallelGroup() {}
    ParallelGroup(Tensor* members, int size, int root) : tensors(members), nranks(size), rootIdx(root) {}
    static ParallelGroup Create(Tensor* members, int size, int root) { return {members, size, root}; }
    int GetRootIdx() const { return rootIdx; }
    int GetSize() const { return nranks; }
    bool empty() const { return nranks == 0; }
    Tensor& operator[](int rank) const { return tensors[rank]; }
};

struct AsyncSession : __ptolab::HandleBase {
    bool valid = true;
};

struct AsyncEvent : __ptolab::HandleBase {
    uint64_t handle = 1;
    bool valid() const { return handle; }
    bool Wait(const AsyncSession& session) const { return __ptolab::issue("AsyncEvent::Wait", *this, session); }
    bool Test(const AsyncSession& session) const { return __ptolab::issue("AsyncEvent::Test", *this, session); }
};

namespace sdma {
struct SdmaBaseConfig {
    uint64_t block_bytes, comm_block_offset;
    uint32_t queue_num;
};
}  // namespace sdma

template <DmaEngine = DmaEngine::SDMA, class... A> bool BuildAsyncSession(A&&...) { return true; }
template <DmaEngine = DmaEngine::SDMA, class... A> AsyncEvent TPUT_ASYNC(A&&... operands) {
    return __ptolab::issue("comm::TPUT_ASYNC", operands...), AsyncEvent();
}
template <DmaEngine = DmaEngine::SDMA, class... A> AsyncEvent TGET_ASYNC(A&&... operands) {
    return __ptolab::issue("comm::TGET_ASYNC", operands...), AsyncEvent();
}
template <class... A> bool TTEST(A&&... operands) { return __ptolab::issue("comm::TTEST", operands...); }

}  // namespace pto::comm

namespace pto {

struct PrefetchAsyncContext {
    comm::AsyncSession session;
    PrefetchAsyncContext(void* = nullptr) {}
};
// A prefetch into L2 changes only the timing.
template <class... A> comm::AsyncEvent TPREFETCH_ASYNC(A&&...) { return {}; }

}  // namespace pto

namespace __ptolab {

// An op of the IR lists the members of its group, so each size of group is a call of its own.
template <int... Ranks, class Group, class... A> void collective(const char* name, Group& group, A&... operands) {
    if (group.nranks == sizeof...(Ranks)) issue(name, group.tensors[Ranks]..., group.rootIdx, operands...);
    else if constexpr (sizeof...(Ranks) < 16) collective<Ranks..., sizeof...(Ranks)>(name, group, operands...);
    else __ptolab_unmodelled("a ParallelGroup of more than 16 ranks");
}

}  // namespace __ptolab

#define PTOLAB_COLLECTIVE(name)                                                                            \
    template <CollEngine = CollEngine::AIV, class Tensor, class... A>                                      \
    RecordEvent name(ParallelGroup<Tensor>& group, A&&... operands) {                                      \
        return __ptolab::collective<0>("comm::" #name, group, operands...), RecordEvent();                 \
    }

namespace pto::comm {
PTOLAB_COLLECTIVE(TBROADCAST)
PTOLAB_COLLECTIVE(TGATHER)
PTOLAB_COLLECTIVE(TSCATTER)
PTOLAB_COLLECTIVE(TREDUCE)
}  // namespace pto::comm
