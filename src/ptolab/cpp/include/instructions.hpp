// How an instruction reaches the lifter: one call for each template value and each operand, then one with its name.

PTOLAB_EFFECT void __ptolab_tile(const char* element, int space, int rows, int cols, int outer, int inner, int fractal,
                                 uint64_t pad, int packing, int static_rows, int static_cols, uint64_t address,
                                 int valid_rows, int valid_cols);
PTOLAB_EFFECT void __ptolab_tensor(const char* element, int layout, const volatile void* data, ...);
PTOLAB_EFFECT void __ptolab_integer(int is_unsigned, int64_t value);
PTOLAB_EFFECT void __ptolab_real(double value);
PTOLAB_EFFECT void __ptolab_enum(const char* type, int64_t value);
PTOLAB_EFFECT void __ptolab_handle();
PTOLAB_EFFECT void __ptolab_printf(const char* format);
PTOLAB_EFFECT void __ptolab_template_ends();
PTOLAB_EFFECT uint64_t __ptolab_instruction(const char* name);
PTOLAB_EFFECT double __ptolab_real_instruction(const char* name);
extern "C" __attribute__((pure)) uint16_t __ptolab_merged_count(int list);

namespace pto {
struct RecordEvent {};
}  // namespace pto

namespace __ptolab {

struct EventBase {};
struct HandleBase {};

template <class T> constexpr const char* element = "?";
PTOLAB_ELEMENT_NAMES

template <class T> constexpr bool is_event = __is_base_of(EventBase, T);

template <class T> void pass(const T& operand) {
    if constexpr (pto::is_tile_data_v<T>) {
        __ptolab_tile(element<typename T::DType>, int(T::Loc), T::Rows, T::Cols, int(T::BFractal), int(T::SFractal),
                      T::SFractalSize, uint64_t(T::PadVal), int(T::Compact), T::ValidRow, T::ValidCol,
                      (uint64_t)operand.__data, operand.RowMaskInternal, operand.ColMaskInternal);
    } else if constexpr (pto::is_global_data_v<T>) {
#define PTOLAB_SHAPE(axis) (T::staticShape[axis] < 0 ? operand.__shape.shape[axis] : T::staticShape[axis])
#define PTOLAB_STRIDE(axis) (T::staticStride[axis] < 0 ? operand.__stride.stride[axis] : T::staticStride[axis])
        __ptolab_tensor(element<typename T::DType>, int(T::layout), operand.__data, PTOLAB_SHAPE(0), PTOLAB_SHAPE(1),
                        PTOLAB_SHAPE(2), PTOLAB_SHAPE(3), PTOLAB_SHAPE(4), PTOLAB_STRIDE(0), PTOLAB_STRIDE(1),
                        PTOLAB_STRIDE(2), PTOLAB_STRIDE(3), PTOLAB_STRIDE(4));
    } else if constexpr (__is_enum(T) && enum_name<T> != nullptr) {
        __ptolab_enum(enum_name<T>, int64_t(operand));
    } else if constexpr (__is_floating_point(T) || __is_same(T, half) || __is_same(T, bfloat16_t)) {
        __ptolab_real(double(operand));
    } else if constexpr (__is_integral(T) || __is_enum(T)) {
        __ptolab_integer(__is_unsigned(T), int64_t(operand));
    } else if constexpr (__is_pointer(T)) {
        if (operand) pass(*operand);
    } else if constexpr (__is_array(T)) {  // the key or the counter of TRANDOM
        pass(operand[0]), pass(operand[1]);
        if constexpr (sizeof(T) / sizeof(operand[0]) == 4) pass(operand[2]), pass(operand[3]);
    } else if constexpr (__is_base_of(HandleBase, T)) {
        __ptolab_handle();
    } else if constexpr (pto::is_conv_tile_v<T>) {
        T::ShapeType::__pass(operand);
    } else {
        static_assert(is_event<T> || __is_same(T, decltype(nullptr)) || __is_same(T, pto::MrgSortExecutedNumList),
                      "an instruction takes tiles, tensors, numbers and events");
    }
}

template <class T> void wait_if_event(T& operand) {
    if constexpr (is_event<T>) operand.Wait();
}

template <class T> void collect(T& operand) {
    if constexpr (__is_same(T, pto::MrgSortExecutedNumList))
        operand = {__ptolab_merged_count(0), __ptolab_merged_count(1), __ptolab_merged_count(2), __ptolab_merged_count(3)};
}

template <auto... Options, class... A> uint64_t issue(const char* name, A&&... operands) {
    (wait_if_event(operands), ...);
    (pass(Options), ...);
    if constexpr (sizeof...(Options) > 0) __ptolab_template_ends();
    (pass(operands), ...);
    uint64_t result = __ptolab_instruction(name);
    (collect(operands), ...);
    return result;
}

template <class Tile, class T> void set_value(Tile& tile, uint32_t offset, T value) {
    issue("SetValue", tile, offset, value);
}

template <class Tile> typename Tile::DType get_value(Tile& tile, uint32_t offset) {
    using T = typename Tile::DType;
    pass(tile), pass(offset);
    if constexpr (__is_integral(T)) return T(__ptolab_instruction("GetValue"));
    else return T(__ptolab_real_instruction("GetValue"));
}

}  // namespace __ptolab

namespace cce {
template <class... A> void printf(const char* format, A... values) {
    (__ptolab::pass(values), ...);
    __ptolab_printf(format);
}
}  // namespace cce

namespace pto {

template <class... Events> void TSYNC(Events&... events) { (events.Wait(), ...); }
template <class... Events> void WaitAllEvents(Events&... events) { (events.Wait(), ...); }
template <Op Kind> void TSYNC() { pipe_barrier(int(Kind) & 15); }

template <pipe_t Source, pipe_t Dest> void PtoSetWaitFlag(event_t set = EVENT_ID0, event_t wait = EVENT_ID0) {
    set_flag(Source, Dest, set);
    wait_flag(Source, Dest, wait);
}

// The ids of one pair of pipes go round, in the order in which events are constructed.
template <pipe_t, pipe_t> struct EventIdCounter {
    static inline uint8_t __next = 0;
    static event_t PeekNextId() { return event_t(__next % 8); }
    static event_t GetNextId() { return event_t(__next++ % 8); }
    static void Reset() { __next = 0; }
};

// The low four bits of an `Op` are its pipe.
template <Op From, Op To, bool AutoToken = true, event_t Id = EVENT_ID0> struct Event : __ptolab::EventBase {
    static constexpr pipe_t srcPipe = pipe_t(int(From) & 15), dstPipe = pipe_t(int(To) & 15);
    static constexpr bool IsCrossCore = From == Op::TMOV_A2V || From == Op::TMOV_V2M || From == Op::TEXTRACT_V2M;
    event_t token = AutoToken ? EventIdCounter<srcPipe, dstPipe>::GetNextId() : Id;

    Event() {}
    Event(RecordEvent) { Init(); }
    Event& operator=(RecordEvent) { return Init(); }
    Event& InitAddr(uint64_t) { return *this; }
    template <uint8_t = 0> Event& Record() { return Init(); }
    template <uint8_t = 0> Event& Init() {
        if constexpr (IsCrossCore) __ptolab_unmodelled("an Event between cores");
        else if constexpr (srcPipe != dstPipe) set_flag(srcPipe, dstPipe, token);
        return *this;
    }
    template <uint8_t = 0> Event& Wait() {
        if constexpr (IsCrossCore) __ptolab_unmodelled("an Event between cores");
        else if constexpr (srcPipe != dstPipe) wait_flag(srcPipe, dstPipe, token);
        else if constexpr (__NPU_ARCH__ == 2201 || srcPipe == PIPE_MTE2 || srcPipe == PIPE_MTE3) pipe_barrier(srcPipe);
        return *this;
    }
};

template <class Dst, class Src, class... Events> RecordEvent TRESHAPE(Dst& dst, Src& src, Events&... events) {
    return TSYNC(events...), TASSIGN(dst, (uint64_t)src.data()), RecordEvent();
}
template <class Dst, class Src, class... Events> RecordEvent TGET_SCALE_ADDR(Dst& dst, Src& src, Events&... events) {
    return TSYNC(events...), TASSIGN(dst, GetScaleAddr(src.data())), RecordEvent();
}
template <class Dst, class Src, class... Events>
RecordEvent TSUBVIEW(Dst& dst, Src& src, uint16_t row, uint16_t col, Events&... events) {
    TSYNC(events...);
    return TASSIGN(dst, (uint64_t)(src.data() + row * Src::RowStride + col * Src::ColStride)), RecordEvent();
}

}  // namespace pto
