// Stands in for simpler's descriptor of a tensor. The entry that ptolab puts around `kernel_entry` fills it in.
#pragma once

struct ChipTensor {
    struct {
        uint64_t addr, size;
    } buffer;
    uint64_t start_offset;
    uint32_t ndims, shapes[5], strides[5];
};
using Tensor = ChipTensor;

template <class T> T from_u64(uint64_t bits) {
    union {
        uint64_t bits;
        T value;
    } word = {bits};
    return word.value;
}
