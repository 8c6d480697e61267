// pto-isa's types. A tile is an address and a valid shape; a tensor is a pointer and ten numbers.

#define AICORE
#define PTO_INLINE inline
#define PTO_INST inline
#define PTO_INTERNAL inline
#define OP_NAME(name)
#define OP_TYPE(name)
#define PTO_STATIC_ASSERT(...) static_assert(__VA_ARGS__)
#define PTO_CPU_ASSERT(...) ((void)0)
#define DEBUG_CHECK(condition, message) ((condition) ? (void)0 : __ptolab_assertion_failed(message))
#ifdef _DEBUG
#define PTO_ASSERT(condition, message) DEBUG_CHECK(condition, message)
#else
#define PTO_ASSERT(condition, message) ((void)0)
#endif
#define PTO_SYNCALL_AIV_KERNEL_META(...) static_assert(true)
#define PTO_SYNCALL_AIC_KERNEL_META(...) static_assert(true)
#define PTO_SYNCALL_MIX_AIC_KERNEL_META(...) static_assert(true)

PTOLAB_EFFECT void __ptolab_assertion_failed(const char* message);

namespace pto {

constexpr int DYNAMIC = -1;
constexpr int BLOCK_BYTE_SIZE = 32, BLOCK_LEN = 16, C0_SIZE_BYTE = 32, ACC_C0_SIZE = 16, CUBE_BLOCK_SIZE = 512;
constexpr int CCE_VL = 256;
constexpr int REPEAT_BYTE = 256, REPEAT_MAX = 255, REPEAT_STRIDE_MAX = 255, FRACTAL_NZ_ROW = 16, FRACTAL_ZZ_ROW = 16;
constexpr int MX_ROW_LEN = 16, MX_COL_LEN = 2, MX_BLOCK_SIZE = 32, FIXP_BURST_UNIT_LEN = 64;
constexpr uint32_t TMP_UB_OFFSET = 184 << 10, TMP_UB_SIZE = 8 << 10, B4_C0_SIZE = 64;
constexpr uint32_t SHIFT_BLOCK_LEN = 4, SHIFT_BLOCK_BYTE = 5, SHIFT_FRACTAL_BYTE = 9;
constexpr uint64_t BLOCK_MAX_PER_REPEAT = 8, MASK_LEN = 64;
constexpr uint16_t SYNC_AIC_FLAG = 11, SYNC_AIV_FLAG = 12, SYNC_AIC_AIV_FLAG = 13, SYNC_AIV_ONLY_ALL = 14;
constexpr int32_t SYNCALL_SOFT_WORKSPACE_INT32 = 16;
constexpr int PTO_RANDOM_KEY_SIZE = 2, PTO_RANDOM_COUNTER_SIZE = 4;

namespace GlobalTensorDim {
constexpr int DIM_0 = 0, DIM_1 = 1, DIM_2 = 2, DIM_3 = 3, DIM_4 = 4, TOTAL_DIM = 5;
}
namespace TileConfig {
constexpr int alignedSize = 32, fixedRowSize = 16, fixedColSize = 16, fixedMxRowSize = 16, fixedMxColSize = 2;
constexpr int fractalABSize = 512, fractalCSize = 1024, fractalMxSize = 32;
}  // namespace TileConfig

enum int4b_t : uint8_t {};
using TRandomKey = uint32_t[PTO_RANDOM_KEY_SIZE];
using TRandomCounter = uint32_t[PTO_RANDOM_COUNTER_SIZE];

struct MrgSortExecutedNumList {
    uint16_t mrgSortList0, mrgSortList1, mrgSortList2, mrgSortList3;
};

constexpr PadValue PadValueCustom16(uint16_t bits) { return PadValue(uint64_t(PadValue::CustomBase) | bits); }
template <class T> constexpr PadValue PadValueCustom(T value) {
    if constexpr (sizeof(T) == 4) return PadValue(uint64_t(PadValue::CustomBase) | __builtin_bit_cast(uint32_t, value));
    else if constexpr (sizeof(T) == 2) return PadValueCustom16(__builtin_bit_cast(uint16_t, value));
    else return PadValueCustom16(uint8_t(value));
}

inline int32_t CeilDivision(int32_t count, int32_t unit) { return unit ? (count + unit - 1) / unit : 0; }
inline uint32_t CeilAlignment(uint32_t count, uint32_t unit) { return unit ? (count + unit - 1) / unit * unit : 0; }
constexpr uint16_t getFFTSMsg(uint16_t mode, uint16_t id, uint16_t count = 1) {
    return (id & 15) << 8 | (mode & 3) << 4 | (count & 15);
}
constexpr uint16_t FFTS_MODE_VAL = 2;

}  // namespace pto

namespace __ptolab {
using pto::DYNAMIC;
using pto::Layout;
using pto::TileType;

struct TileBase {};
struct TensorBase {};
struct ConvTileBase {};

// An address that no buffer has. A tile keeps it until TASSIGN.
constexpr uint64_t UNASSIGNED = PTOLAB_UNASSIGNED;

// A dynamic extent that has `before` other dynamic ones before it takes the argument at that place.
constexpr int64_t extent(int64_t fixed, int before, int64_t a, int64_t b, int64_t c, int64_t d) {
    return fixed != DYNAMIC ? fixed : before == 0 ? a : before == 1 ? b : before == 2 ? c : before == 3 ? d : 1;
}

#define PTOLAB_FIVE_NUMBERS(Name, fixed, member)                                                                   \
    template <int64_t A = DYNAMIC, int64_t B = DYNAMIC, int64_t C = DYNAMIC, int64_t D = DYNAMIC, int64_t E = DYNAMIC> \
    struct Name {                                                                                                  \
        static constexpr int64_t fixed[5] = {A, B, C, D, E};                                                       \
        int64_t member[5];                                                                                         \
        constexpr Name(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) : member{a, b, c, d, e} {}           \
        constexpr Name() : member{A < 0 ? 1 : A, B < 0 ? 1 : B, C < 0 ? 1 : C, D < 0 ? 1 : D, E < 0 ? 1 : E} {}    \
        constexpr Name(int64_t a, int64_t b = 1, int64_t c = 1, int64_t d = 1)                                     \
            : member{A < 0 ? a : A, __ptolab::extent(B, A < 0, a, b, c, d),                                        \
                     __ptolab::extent(C, (A < 0) + (B < 0), a, b, c, d),                                           \
                     __ptolab::extent(D, (A < 0) + (B < 0) + (C < 0), a, b, c, d),                                 \
                     __ptolab::extent(E, (A < 0) + (B < 0) + (C < 0) + (D < 0), a, b, c, d)} {}                    \
    }

// One of the five extents, or strides, with which a matrix is stored. An unknown size gives DYNAMIC where it counts.
constexpr int64_t matrix_number(bool is_stride, int axis, Layout layout, int64_t size, int64_t rows, int64_t cols,
                                bool sizes_are_static) {
    bool no_rows = sizes_are_static && rows == DYNAMIC, no_cols = sizes_are_static && cols == DYNAMIC;
    auto r = [=](int64_t times, int64_t by = 1) { return no_rows ? DYNAMIC : rows * times / by; };
    auto c = [=](int64_t times, int64_t by = 1) { return no_cols ? DYNAMIC : cols * times / by; };
    auto of = [=](int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) {
        return axis == 0 ? a : axis == 1 ? b : axis == 2 ? c : axis == 3 ? d : e;
    };
    int64_t all = no_rows || no_cols ? DYNAMIC : rows * cols, c0 = pto::C0_SIZE_BYTE / size;
    switch (layout) {
    case Layout::NZ: return is_stride ? of(all, r(c0), 16 * c0, c0, 1) : of(1, c(1, c0), r(1, 16), 16, c0);
    case Layout::DN: return is_stride ? of(all, all, all, 1, r(1)) : of(1, 1, 1, r(1), c(1));
    case Layout::MX_A_ZZ: return is_stride ? of(all, c(16), 32, 2, 1) : of(1, r(1, 16), c(1, 2), 16, 2);
    case Layout::MX_B_NN: return is_stride ? of(all, r(16), 32, 2, 1) : of(1, c(1, 16), r(1, 2), 16, 2);
    case Layout::MX_A_ND: return is_stride ? of(all, all, c(1), 2, 1) : of(1, 1, r(1), c(1, 2), 2);
    case Layout::MX_A_DN: return is_stride ? of(all, all, r(2), 2, 1) : of(1, 1, c(1, 2), r(1), 2);
    case Layout::MX_B_ND: return is_stride ? of(all, all, c(2), 2, 1) : of(1, 1, r(1, 2), c(1), 2);
    case Layout::MX_B_DN: return is_stride ? of(all, all, r(1), 2, 1) : of(1, 1, c(1), r(1, 2), 2);
    default: return is_stride ? of(all, all, all, c(1), 1) : of(1, 1, 1, r(1), c(1));
    }
}

#define PTOLAB_FOR_AXES(is_stride, ...)                                                                       \
    __ptolab::matrix_number(is_stride, 0, __VA_ARGS__), __ptolab::matrix_number(is_stride, 1, __VA_ARGS__),   \
        __ptolab::matrix_number(is_stride, 2, __VA_ARGS__), __ptolab::matrix_number(is_stride, 3, __VA_ARGS__), \
        __ptolab::matrix_number(is_stride, 4, __VA_ARGS__)

#define PTOLAB_MATRIX_NUMBERS(Name, Base, is_stride)                                                          \
    template <class T, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout L = Layout::ND>                 \
    struct Name : Base<PTOLAB_FOR_AXES(is_stride, L, sizeof(T), Rows, Cols, true)> {                          \
        using Parent = Base<PTOLAB_FOR_AXES(is_stride, L, sizeof(T), Rows, Cols, true)>;                      \
        using Parent::Parent;                                                                                 \
        constexpr Name() {}                                                                                   \
        constexpr Name(int64_t rows, int64_t cols)                                                            \
            : Parent(PTOLAB_FOR_AXES(is_stride, L, sizeof(T), rows, cols, false)) {}                          \
    }

template <TileType, class T> struct PointerInto { using type = __ubuf__ T*; };
template <class T> struct PointerInto<TileType::Mat, T> { using type = __cbuf__ T*; };
template <class T> struct PointerInto<TileType::Left, T> { using type = __ca__ T*; };
template <class T> struct PointerInto<TileType::ScaleLeft, T> { using type = __ca__ T*; };
template <class T> struct PointerInto<TileType::Right, T> { using type = __cb__ T*; };
template <class T> struct PointerInto<TileType::ScaleRight, T> { using type = __cb__ T*; };
template <class T> struct PointerInto<TileType::Acc, T> { using type = __cc__ T*; };
template <class T> struct PointerInto<TileType::Scaling, T> { using type = __fbuf__ T*; };
template <class T> struct PointerInto<TileType::Bias, T> { using type = __biasbuf__ T*; };

template <class Tile, class T> void set_value(Tile& tile, uint32_t offset, T value);
template <class Tile> typename Tile::DType get_value(Tile& tile, uint32_t offset);

}  // namespace __ptolab

namespace pto {

PTOLAB_FIVE_NUMBERS(Shape, staticShape, shape);
PTOLAB_FIVE_NUMBERS(Stride, staticStride, stride);
PTOLAB_MATRIX_NUMBERS(TileShape2D, Shape, false);
PTOLAB_MATRIX_NUMBERS(BaseShape2D, Stride, true);

template <class T, class Extents, class Strides, Layout L = Layout::ND> struct GlobalTensor : __ptolab::TensorBase {
    using Shape = Extents;
    using Stride = Strides;
    using RawDType = __remove_cv(T);
    using DType = RawDType;
    static constexpr Layout layout = L;
    static constexpr auto& staticShape = Shape::staticShape;
    static constexpr auto& staticStride = Stride::staticStride;

    DType* __data;
    Shape __shape;
    Stride __stride;

    GlobalTensor(DType* data = nullptr) : __data(data) {}
    GlobalTensor(DType* data, const Shape& shape) : __data(data), __shape(shape) {}
    GlobalTensor(DType* data, const Shape& shape, const Stride& stride)
        : __data(data), __shape(shape), __stride(stride) {}

    DType* data() const { return __data; }
    int64_t GetShape(int axis) const { return staticShape[axis] < 0 ? __shape.shape[axis] : staticShape[axis]; }
    int64_t GetStride(int axis) const { return staticStride[axis] < 0 ? __stride.stride[axis] : staticStride[axis]; }
    template <int Axis> static constexpr int64_t GetShape() { return staticShape[Axis]; }
    template <int Axis> static constexpr int64_t GetStride() { return staticStride[Axis]; }
    template <int... Axes, class... N> void SetShape(N... extents) { ((__shape.shape[Axes] = extents), ...); }
    template <int... Axes, class... N> void SetStride(N... strides) { ((__stride.stride[Axes] = strides), ...); }
};

template <TileType Space, class T, int R, int C, BLayout Outer = BLayout::RowMajor, int ValidR = R, int ValidC = C,
          SLayout Inner = SLayout::NoneBox, int Fractal = 512, auto Pad = PadValue::Null,
          CompactMode Packing = CompactMode::Null>
struct Tile : __ptolab::TileBase {
    using DType = T;
    using TileDType = typename __ptolab::PointerInto<Space, T>::type;
    static constexpr TileType Loc = Space;
    static constexpr BLayout BFractal = Outer;
    static constexpr SLayout SFractal = Inner;
    static constexpr CompactMode Compact = Packing;
    static constexpr auto PadVal = Pad;
    static constexpr int Rows = R, Cols = C, Numel = R * C, ValidRow = ValidR, ValidCol = ValidC, SFractalSize = Fractal;
    static constexpr bool isRowMajor = Outer == BLayout::RowMajor, isBoxedLayout = Inner != SLayout::NoneBox;
    static constexpr bool isInnerRowMajor = Inner == SLayout::RowMajor, isInnerColMajor = Inner == SLayout::ColMajor;
    static constexpr int RowStride = isRowMajor ? C : 1, ColStride = isRowMajor ? 1 : R;
    static constexpr int __across = Fractal == 1024 ? 16 : Fractal == 32 ? 2 : 32 / sizeof(T);
    static constexpr int InnerRows = isInnerRowMajor ? 16 : isBoxedLayout ? __across : 1;
    static constexpr int InnerCols = isInnerColMajor ? 16 : isBoxedLayout ? __across : 1;
    static constexpr int InnerNumel = InnerRows * InnerCols;

    TileDType __data;
    int RowMaskInternal, ColMaskInternal;  // negative until they are set

    Tile() : __data((TileDType)__ptolab::UNASSIGNED), RowMaskInternal(ValidR), ColMaskInternal(ValidC) {}
    Tile(unsigned rows, unsigned cols)
        : __data((TileDType)__ptolab::UNASSIGNED), RowMaskInternal(rows), ColMaskInternal(cols) {}
    Tile(unsigned extent) : Tile(extent, extent) {}

    TileDType& data() { return __data; }
    const TileDType& data() const { return __data; }
    unsigned GetValidRow() const { return ValidR == DYNAMIC ? RowMaskInternal : ValidR; }
    unsigned GetValidCol() const { return ValidC == DYNAMIC ? ColMaskInternal : ValidC; }
    void SetValidRow(unsigned rows) { RowMaskInternal = rows; }
    void SetValidCol(unsigned cols) { ColMaskInternal = cols; }
    void SetValidShape(unsigned rows, unsigned cols) { RowMaskInternal = rows, ColMaskInternal = cols; }
    void SetValue(uint32_t offset, T value) { __ptolab::set_value(*this, offset, value); }
    T GetValue(uint32_t offset) { return __ptolab::get_value(*this, offset); }
    // On A2/A3 the cube then takes K of f32 factors in steps of 16, not of 8.
    // That comes to the same unless K is 1 to 8 above a multiple of 16.
    void SetKAligned(bool is_aligned) {
#ifdef PTO_NPU_ARCH_A2A3
        if constexpr (__is_same(T, float) && (Space == TileType::Left || Space == TileType::Right)) {
            constexpr int k = Space == TileType::Left ? ValidC : ValidR;
            if (is_aligned && (k == DYNAMIC || (k + 7) / 8 % 2))
                __ptolab_unmodelled("SetKAligned, for a K that it may change,");
        }
#endif
    }
    void SetMadTF32Mode(RoundMode = RoundMode::CAST_ROUND) { __ptolab_unmodelled("SetMadTF32Mode"); }
    void ResetMadMode() {}
};

#define PTOLAB_TILE_ALIAS(Name, space, outer, inner, fractal)                                                      \
    template <class T, int R, int C, int ValidR = R, int ValidC = C>                                               \
    using Name = Tile<TileType::space, T, R, C, BLayout::outer, ValidR, ValidC, SLayout::inner, fractal>;          \
    template <class T, int R, int C, int ValidR = R, int ValidC = C>                                               \
    using Name##Compact = Tile<TileType::space, T, R, C, BLayout::outer, ValidR, ValidC, SLayout::inner, fractal,  \
                               PadValue::Null, CompactMode::Normal>

#ifdef PTO_NPU_ARCH_A5
PTOLAB_TILE_ALIAS(TileLeft, Left, ColMajor, RowMajor, 512);
#else
PTOLAB_TILE_ALIAS(TileLeft, Left, RowMajor, RowMajor, 512);
#endif
PTOLAB_TILE_ALIAS(TileRight, Right, RowMajor, ColMajor, 512);
PTOLAB_TILE_ALIAS(TileAcc, Acc, ColMajor, RowMajor, 1024);
PTOLAB_TILE_ALIAS(TileLeftScale, ScaleLeft, RowMajor, RowMajor, 32);
PTOLAB_TILE_ALIAS(TileRightScale, ScaleRight, ColMajor, ColMajor, 32);

template <class T> constexpr bool is_tile_data_v = __is_base_of(__ptolab::TileBase, T);
template <class T> constexpr bool is_global_data_v = __is_base_of(__ptolab::TensorBase, T);
template <class T> constexpr bool is_conv_tile_v = __is_base_of(__ptolab::ConvTileBase, T);
template <class T, class... Types> constexpr bool isSupportType = (__is_same(T, Types) || ...);

template <class T, class Address> void TASSIGN(T& object, Address address) {
    object.__data = (decltype(object.__data))(uintptr_t)address;
}
template <class T, class Element> void TASSIGN(T& tensor, Element* address) { tensor.__data = address; }
template <size_t Address, class T> void TASSIGN(T& tile) { TASSIGN(tile, Address); }
template <class Pointer> uint64_t GetScaleAddr(Pointer factor) { return (uint64_t)factor >> 4; }

}  // namespace pto
