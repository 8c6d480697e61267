// TPipe. The lifter knows a pipe by its first event id, and keeps its counters.

PTOLAB_EFFECT void __ptolab_open_fifo(int id, int direction, int slot_size, int slots, int local_slots, int no_split,
                                      int unit_flag, const volatile void* ring, uint32_t to_vector, uint32_t to_cube);
PTOLAB_EFFECT void __ptolab_close_fifo(int id);
PTOLAB_EFFECT void __ptolab_fixpipe(int id, int layout, int quant, int relu, int has_other_options);
PTOLAB_EFFECT uint64_t __ptolab_fifo(const char* name, int id, int split);
PTOLAB_EFFECT void __ptolab_fifo_scale();

namespace __ptolab {

// One end of a pipe, driven by hand.
struct FifoEnd {
    PTOLAB_UNMODELLED(setTileId) PTOLAB_UNMODELLED(getTileId) PTOLAB_UNMODELLED(getSubTileId)
    PTOLAB_UNMODELLED(setAllocateStatus) PTOLAB_UNMODELLED(setRecordStatus) PTOLAB_UNMODELLED(setWaitStatus)
    PTOLAB_UNMODELLED(setFreeStatus) PTOLAB_UNMODELLED(setEntryOffset) PTOLAB_UNMODELLED(allocate)
    PTOLAB_UNMODELLED(record) PTOLAB_UNMODELLED(wait) PTOLAB_UNMODELLED(free)
};

template <class Pipe, class... A> uint64_t transfer(const char* name, int split, A&... operands) {
    (wait_if_event(operands), ...);
    (pass(operands), ...);
    return __ptolab_fifo(name, Pipe::__id, split);
}

}  // namespace __ptolab

namespace pto {

template <uint8_t FlagID, uint8_t Dir, uint32_t SlotSize, uint32_t SlotNum, uint32_t LocalSlotNum = 2,
          bool IsNoSplit = false, bool UnitFlag = false>
struct TPipe {
    static constexpr int __id = FlagID;
    static constexpr uint32_t SyncPeriod = SlotNum > 2 ? SlotNum / 2 : SlotNum;
    struct RingFiFo {
        static constexpr uint32_t SLOT_SIZE = SlotSize, SLOT_NUM = SlotNum, LOCAL_SLOT_NUM = LocalSlotNum;
    };
    static constexpr uint32_t countPendingFreeCredits(uint32_t pushes) {
        return pushes / SyncPeriod - (pushes > SlotNum ? (pushes - 1) / SyncPeriod - (SlotNum - 1) / SyncPeriod : 0);
    }
    using Producer = __ptolab::FifoEnd;
    using Consumer = __ptolab::FifoEnd;
    Producer prod;
    Consumer cons;

    TPipe(void* ring, uint32_t to_vector, uint32_t to_cube) {
        __ptolab_open_fifo(FlagID, Dir & 7, SlotSize, SlotNum, LocalSlotNum, IsNoSplit, UnitFlag, ring, to_vector, to_cube);
    }
    ~TPipe() { __ptolab_close_fifo(FlagID); }
};

template <LayoutMode_t Order = LayoutMode_t::NZ2ND, QuantMode_t Quant = QuantMode_t::NoQuant,
          ReluPreMode Relu = ReluPreMode::NoRelu, STPhase Phase = STPhase::Unspecified, uint8_t Lane = 0,
          AtomicType Atomic = AtomicType::AtomicNone, ClipReluMode_t Clip = NOCLIP_RELU, bool SplitsChannels = false>
struct FixpipeParams {
    static constexpr LayoutMode_t LayoutMode = Order;
    static constexpr QuantMode_t QuantPre = Quant;
    static constexpr ReluPreMode ReluMode = Relu;
    static constexpr bool __has_other_options = int(Phase) || Lane || int(Atomic) || Clip || SplitsChannels;
};

template <class Pipe, class Entry, TileSplitAxis Split, class... A>
RecordEvent TPUSH(Pipe&, Entry& entry, A&&... rest) {
    return __ptolab::transfer<Pipe>("TPUSH", Split, entry, rest...), RecordEvent();
}
template <class Pipe, class Entry, class Options, class... A> RecordEvent TPUSH(Pipe&, Entry& entry, A&&... rest) {
    __ptolab_fixpipe(Pipe::__id, int(Options::LayoutMode), int(Options::QuantPre), int(Options::ReluMode),
                     Options::__has_other_options);
    return __ptolab::transfer<Pipe>("TPUSH", TILE_NO_SPLIT, entry, rest...), RecordEvent();
}
template <class Pipe, class Entry, TileSplitAxis Split, class... A> RecordEvent TPOP(Pipe&, Entry& entry, A&&... rest) {
    entry.__data = (decltype(entry.__data))__ptolab::transfer<Pipe>("TPOP", Split, entry, rest...);
    return RecordEvent();
}
template <class Pipe, class Entry, TileSplitAxis Split, class... A>
RecordEvent TALLOC(Pipe&, Entry& entry, A&&... rest) {
    entry.__data = (decltype(entry.__data))__ptolab::transfer<Pipe>("TALLOC", Split, entry, rest...);
    return RecordEvent();
}
template <class Pipe, TileSplitAxis Split, class... A> RecordEvent TFREE(Pipe&, A&&... rest) {
    return __ptolab::transfer<Pipe>("TFREE", Split, rest...), RecordEvent();
}
template <class Pipe, class Entry, TileSplitAxis Split, class... A>
RecordEvent TFREE(Pipe&, Entry& entry, A&&... rest) {
    return __ptolab::transfer<Pipe>("TFREE", Split, entry, rest...), RecordEvent();
}

template <class Result, class... Events> RecordEvent SET_QUANT_SCALAR(float scale, Events&... events) {
    return TSYNC(events...), __ptolab::pass(scale), __ptolab_fifo_scale(), RecordEvent();
}
template <class Scales, class... Events> RecordEvent SET_QUANT_VECTOR(Scales& scales, Events&... events) {
    return TSYNC(events...), __ptolab::pass(scales), __ptolab_fifo_scale(), RecordEvent();
}

}  // namespace pto
