// What the device's compiler knows with no include: qualifiers, number types and intrinsics.
//
// These headers hold no semantics. An intrinsic is only declared, and an instruction passes its operands and its name
// to functions that are only declared. The lifter reads those calls.

#include <stddef.h>
#include <stdint.h>

#define __gm__
#define __ubuf__ __attribute__((address_space(6)))
#define __cbuf__ __attribute__((address_space(2)))
#define __ca__ __attribute__((address_space(3)))
#define __cb__ __attribute__((address_space(4)))
#define __cc__ __attribute__((address_space(5)))
#define __fbuf__ __attribute__((address_space(7)))
#define __biasbuf__ __attribute__((address_space(8)))
#define __ssbuf__ __attribute__((address_space(9)))
#define __aicore__
#define __host__
#define __tf__
#define __in__
#define __out__
#define __cce_get_tile_ptr(pointer) (pointer)
#define __fp16 _Float16
#define noinline
#define __VEC_SCOPE__ if (__ptolab_unmodelled("__VEC_SCOPE__, with its micro-ops,"), true)

using half = _Float16;
using float16_t = _Float16;
using bfloat16_t = __bf16;
using float32_t = float;
enum float8_e4m3_t : uint8_t {};
enum float8_e5m2_t : uint8_t {};
enum float8_e8m0_t : uint8_t {};
enum hifloat8_t : uint8_t {};
enum float4_e2m1x2_t : uint8_t {};
enum float4_e1m2x2_t : uint8_t {};

// With `nomerge`, equal calls in two branches stay apart, and so keep their lines.
#define PTOLAB_EFFECT extern "C" __attribute__((nomerge))
#define PTOLAB_QUERY extern "C" __attribute__((const))

PTOLAB_EFFECT void set_flag(int source, int dest, int id);
PTOLAB_EFFECT void wait_flag(int source, int dest, int id);
PTOLAB_EFFECT void pipe_barrier(int pipe);
PTOLAB_EFFECT void get_buf(int pipe, int id, int mode);
PTOLAB_EFFECT void rls_buf(int pipe, int id, int mode);
PTOLAB_EFFECT void set_intra_block(int pipe, int id);
PTOLAB_EFFECT void wait_intra_block(int pipe, int id);
PTOLAB_EFFECT void set_ffts_base_addr(uint64_t address);
PTOLAB_EFFECT void dsb(int domain);
PTOLAB_EFFECT void trap();
PTOLAB_EFFECT void set_mask_norm();
PTOLAB_EFFECT void set_atomic_none();
PTOLAB_EFFECT void set_padding(uint64_t value);
PTOLAB_EFFECT void set_vector_mask(uint64_t high, uint64_t low);
PTOLAB_EFFECT void __ptolab_ffts_set(int pipe, int mode, int id, int count);
PTOLAB_EFFECT void __ptolab_ffts_wait(int pipe, int id);
PTOLAB_EFFECT void __ptolab_dcci(const volatile void* address, int whole_cache);
PTOLAB_EFFECT void __ptolab_unmodelled(const char* name);
PTOLAB_QUERY int64_t get_block_idx();
PTOLAB_QUERY int64_t get_block_num();
PTOLAB_QUERY int64_t get_subblockid();
PTOLAB_QUERY int64_t get_subblockdim();
PTOLAB_QUERY int64_t get_coreid();
PTOLAB_QUERY int64_t get_sys_cnt();
extern "C" const int64_t block_idx, block_num;

inline void ffts_cross_core_sync(int pipe, uint64_t message) {
    __ptolab_ffts_set(pipe, message >> 4 & 3, message >> 8 & 15, message & 15);
}
inline void wait_flag_dev(int id) { __ptolab_ffts_wait(PIPE_S, id); }
inline void wait_flag_dev(int pipe, int id) { __ptolab_ffts_wait(pipe, id); }
inline void __builtin_cce_ffts_cross_core_sync(int pipe, uint64_t message) { ffts_cross_core_sync(pipe, message); }
template <class... A> void __builtin_cce_wait_flag_dev(A... arguments) { wait_flag_dev(arguments...); }
#define __builtin_cce_set_intra_block set_intra_block
#define __builtin_cce_wait_intra_block wait_intra_block

template <class Address> void dcci(Address address, int extent, int = 0) {
    __ptolab_dcci((const volatile void*)address, extent);
}

template <class A, class B> constexpr auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> constexpr auto max(A a, B b) { return a < b ? b : a; }

// What stands for an intrinsic that is not modelled, or for a call of the host's runtime.
#define PTOLAB_UNMODELLED(name)                                                                \
    template <auto..., class... A> int64_t name(A&&...) { return __ptolab_unmodelled(#name), 0; } \
    template <class, class..., class... A> int64_t name(A&&...) { return __ptolab_unmodelled(#name), 0; }

#define PTOLAB_UNMODELLED_CONSTANT(name) extern const int name;

// The host's runtime. Launchers are compiled, but never run.
using aclFloat16 = uint16_t;
using aclrtStream = void*;
using aclError = int;
using rtError_t = int;
using rtStream_t = void*;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
