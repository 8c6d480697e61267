// out = relu(a @ b) on one A3 cluster. The cube core hands the product to its two vector lanes with an FFTS event.
#include <pto/pto-inst.hpp>

using namespace pto;

constexpr int N = 64;
constexpr int READY = 0;

template <class T, int Rows> using Matrix = GlobalTensor<T, TileShape2D<T, Rows, N>, BaseShape2D<T, Rows, N>>;

template <pipe_t From, pipe_t To> AICORE inline void hand_over() {
    set_flag(From, To, EVENT_ID0);
    wait_flag(From, To, EVENT_ID0);
}

AICORE inline void multiply(__gm__ half* a, __gm__ half* b, __gm__ float* product) {
    Matrix<half, N> a_gm(a), b_gm(b);
    Matrix<float, N> product_gm(product);
    Tile<TileType::Mat, half, N, N, BLayout::ColMajor, N, N, SLayout::RowMajor> a_l1, b_l1;
    TileLeft<half, N, N> left;
    TileRight<half, N, N> right;
    TileAcc<float, N, N> sum;
    TASSIGN(a_l1, 0);
    TASSIGN(b_l1, N * N * sizeof(half));
    TASSIGN(left, 0);
    TASSIGN(right, 0);
    TASSIGN(sum, 0);

    TLOAD(a_l1, a_gm);
    TLOAD(b_l1, b_gm);
    hand_over<PIPE_MTE2, PIPE_MTE1>();
    TMOV(left, a_l1);
    TMOV(right, b_l1);
    hand_over<PIPE_MTE1, PIPE_M>();
    TMATMUL(sum, left, right);
    hand_over<PIPE_M, PIPE_FIX>();
    TSTORE(product_gm, sum);
    ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(2, READY));  // once the store has landed; mode 2 reaches both lanes
}

AICORE inline void rectify(__gm__ float* product, __gm__ float* out) {
    int first = get_subblockid() * N / 2 * N;
    Matrix<float, N / 2> my_product(product + first), my_out(out + first);
    Tile<TileType::Vec, float, N / 2, N> rows;
    TASSIGN(rows, 0);

    wait_flag_dev(READY);
    TLOAD(rows, my_product);
    hand_over<PIPE_MTE2, PIPE_V>();
    TRELU(rows, rows);
    hand_over<PIPE_V, PIPE_MTE3>();
    TSTORE(my_out, rows);
}

extern "C" __global__ AICORE void matmul_relu(__gm__ half* a, __gm__ half* b, __gm__ float* product,
                                              __gm__ float* out, __gm__ uint8_t* ffts) {
    set_ffts_base_addr((uint64_t)ffts);
#if defined(__DAV_CUBE__)
    multiply(a, b, product);
#else
    rectify(product, out);
#endif
    pipe_barrier(PIPE_ALL);
}
