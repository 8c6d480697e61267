// ConvTile: a feature map or its weights, with the settings that TIMG2COL reads.

// The settings come in the order of `ops.conv.ConvConfig`, and then the extents.
PTOLAB_EFFECT void __ptolab_conv_tile(const char* element, int space, int layout, uint64_t address, ...);

namespace pto {

template <int... Extents> struct ConvTileShape {
    static constexpr int totalDimCount = sizeof...(Extents);
    static constexpr int64_t staticShape[6] = {Extents...};

    template <class Tile> static void __pass(const Tile& t) {
        __ptolab_conv_tile(__ptolab::element<typename Tile::DType>, int(Tile::Loc), int(Tile::layout), (uint64_t)t.__data,
                           t.__FmapH, t.__FmapW, t.__pads[0], t.__pads[1], t.__pads[2], t.__pads[3], t.__FilterH,
                           t.__FilterW, t.__DilationH, t.__DilationW, t.__StrideH, t.__StrideW, double(t.__PadValue),
                           t.__ChannelSize, t.__RepeatStride, t.__RepeatTime, t.__RepeatMode, t.__DstStride,
                           t.__DstMposition, t.__Transpose, Extents...);
    }
};

#define PTOLAB_SETTING(Type, Name, first)             \
    Type __##Name = first;                            \
    Type Get##Name() const { return __##Name; }       \
    void Set##Name(Type value) { __##Name = value; }

template <TileType Space, class T, int Size, Layout L, class Extents> struct ConvTile : __ptolab::ConvTileBase {
    using DType = T;
    using ShapeType = Extents;
    using TileDType = typename __ptolab::PointerInto<Space, T>::type;
    static constexpr TileType Loc = Space;
    static constexpr Layout layout = L;
    static constexpr int bufferSize = Size, totalDimCount = Extents::totalDimCount;
    static constexpr auto& staticShape = Extents::staticShape;

    TileDType __data = (TileDType)__ptolab::UNASSIGNED;
    int __pads[4] = {0, 0, 0, 0};
    PTOLAB_SETTING(int, FmapH, 0) PTOLAB_SETTING(int, FmapW, 0) PTOLAB_SETTING(int, FilterH, 1)
    PTOLAB_SETTING(int, FilterW, 1) PTOLAB_SETTING(int, DilationH, 1) PTOLAB_SETTING(int, DilationW, 1)
    PTOLAB_SETTING(int, StrideH, 1) PTOLAB_SETTING(int, StrideW, 1) PTOLAB_SETTING(T, PadValue, T())
    PTOLAB_SETTING(int, ChannelSize, 0) PTOLAB_SETTING(int, RepeatStride, 0) PTOLAB_SETTING(int, RepeatTime, 1)
    PTOLAB_SETTING(int, RepeatMode, 0) PTOLAB_SETTING(int, DstStride, 0) PTOLAB_SETTING(int, DstMposition, 0)
    PTOLAB_SETTING(int, Transpose, 0)

    template <class... N> ConvTile(N...) {}  // the dynamic extents, which are not modelled
    TileDType& data() { return __data; }
    constexpr int64_t GetShape(int axis) const { return staticShape[axis]; }
    void SetPadList(int side, uint8_t count) { __pads[side] = count; }
    void SetPadListArray(const uint8_t* pads) {
        __pads[0] = pads[0], __pads[1] = pads[1], __pads[2] = pads[2], __pads[3] = pads[3];
    }
};

}  // namespace pto
