// The helpers in pto-isa's `npu/*/custom` folders, for a hand-off between a cube core and its lanes.

namespace pto {

constexpr int kCvCommSlotBytes = 512, kCvMaxCores = 25;
enum CVSyncMode : uint16_t { C_ALL_CORE_SYNC = 0, V_ALL_CORE_SYNC = 0, V_SUBCORES_SYNC = 1, CV_CORE_SYNC = 2 };
enum class SyncOpType : uint8_t { TSTORE_C2GM, TSTORE_V2GM, TMOV_C2UB, TINSERT_V2L1, TLOAD };

constexpr uint16_t _getFFTSMsg(CVSyncMode mode, uint16_t id, uint16_t count = 1) { return getFFTSMsg(mode, id, count); }
PTOLAB_UNMODELLED(TSYNC_CVID)

// `flag_id` says that data is ready, and the next id that there is room.
template <SyncOpType Producer, SyncOpType> struct TSync_Custom {
    uint16_t flag_id;

    void record() const { __set(__writer, flag_id, __from_cube); }
    void wait() const { __wait(__reader, flag_id, !__from_cube); }
    void allocate() const { __wait(__writer, flag_id + 1, __from_cube); }
    void free() const { __set(__releaser, flag_id + 1, !__from_cube); }

    static constexpr bool __from_cube = Producer == SyncOpType::TSTORE_C2GM || Producer == SyncOpType::TMOV_C2UB;
    static constexpr pipe_t __writer = __from_cube ? PIPE_FIX : PIPE_MTE3;
    static constexpr pipe_t __reader = Producer == SyncOpType::TMOV_C2UB      ? PIPE_V
                                       : Producer == SyncOpType::TINSERT_V2L1 ? PIPE_MTE1
                                                                              : PIPE_MTE2;
#ifdef PTO_NPU_ARCH_A5
    static constexpr pipe_t __releaser = __from_cube ? __reader : PIPE_MTE1;
    static void __set(pipe_t pipe, int id, bool on_cube) {
        set_intra_block(pipe, id);
        if (on_cube) set_intra_block(pipe, id + 16);
    }
    static void __wait(pipe_t pipe, int id, bool on_cube) {
        wait_intra_block(pipe, id);
        if (on_cube) wait_intra_block(pipe, id + 16);
    }
#else
    static constexpr pipe_t __releaser = PIPE_MTE2;
    static void __set(pipe_t pipe, int id, bool) { ffts_cross_core_sync(pipe, getFFTSMsg(CV_CORE_SYNC, id)); }
    static void __wait(pipe_t, int id, bool) { wait_flag_dev(id); }
#endif
};

}  // namespace pto
