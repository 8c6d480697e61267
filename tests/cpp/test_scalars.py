"""Control flow, arithmetic and memory of the scalar unit, against the same computation in Python."""

import itertools
import math

import numpy as np
import pytest

import ptolab

CONTROL = """
    __global__ AICORE void f(__gm__ int64_t* out, int n, unsigned m) {
        int64_t sum = 0;
        int i = 0;
        for (; i <= n; i += 2) sum += i;
        out[0] = sum + 1000 * i;
        for (int a = 0; a < n; ++a) {
            for (unsigned b = m; b > 0; --b) {
                if ((a + b) % 5 == 0) continue;
                if (a * b > 40) { out[1] = sum; return; }
                if (b == 2 * a) break;
                switch ((a ^ b) % 7) {
                    case 0: sum += 3;
                    case 1: case 4: sum *= 2; break;
                    case 5: out[2] += b; continue;
                    default: sum -= a;
                }
                sum %= 1009;
            }
            do sum += 11; while (sum % 4);
        }
        out[3] = sum;
    }"""


def control(n, m):
    evens = range(0, n + 1, 2)
    total = sum(evens)
    out = [total + 2000 * len(evens), 0, 0, 0]
    for a in range(n):
        for b in range(m, 0, -1):
            if (a + b) % 5 == 0:
                continue
            if a * b > 40:
                return [out[0], total, out[2], 0]
            if b == 2 * a:
                break
            case = (a ^ b) % 7
            if case == 5:
                out[2] += b
                continue
            total = int(math.fmod((total + 3) * 2 if case == 0 else total * 2 if case in (1, 4) else total - a, 1009))
        total += 11
        while total % 4:
            total += 11
    return [*out[:3], total]


def test_loops_with_several_exits_and_a_switch(kernel):
    program = kernel(CONTROL)
    for n, m in itertools.product((-1, 0, 3, 6, 11), (0, 1, 5, 9)):
        out = np.zeros(4, np.int64)
        program.run(out, n, m, entry="f", check=False)
        assert out.tolist() == control(n, m), (n, m)


def test_what_the_optimizer_makes_of_plain_expressions(kernel):
    program = kernel("""
        __global__ AICORE void f(__gm__ uint32_t* out, uint32_t a, uint32_t b, float x) {
            out[0] = a > b ? a - b : 0;
            out[1] = a << (b & 31) | a >> (-b & 31);
            out[2] = __builtin_popcount(a) + 100 * __builtin_ctz(a | 256) + 10000 * __builtin_clz(a | 1);
            out[3] = (int)a / 7 + (int8_t)b;
            out[4] = __builtin_bswap32(a);
            out[5] = (int)a < 0 ? -a : a;
            out[6] = __builtin_bit_cast(uint16_t, (half)(x * b));
            out[7] = a + b < a ? ~0u : a + b;
        }""")
    for a, b in [(0, 0), (5, 9), (0xF0000010, 3), (77, 200), (0xFFFFFFF0, 32)]:
        out, signed = np.zeros(8, np.uint32), a - (a >> 31 << 32)
        program.run(out, a, b, 0.3, entry="f", check=False)
        bits = a.bit_count() + 100 * (((a | 256) & -(a | 256)).bit_length() - 1) + 10000 * (32 - (a | 1).bit_length())
        want = [max(a - b, 0), a << b % 32 | a >> -b % 32, bits, int(signed / 7) + (b ^ 128) - 128]
        want += [int.from_bytes(a.to_bytes(4), "little"), abs(signed)]
        want += [int(np.float16(np.float32(0.3) * np.float32(b)).view(np.uint16)), min(a + b, 0xFFFFFFFF)]
        assert out.tolist() == [value % (1 << 32) for value in want]


def test_arrays_of_tiles_tables_and_pointers_into_ub(kernel):
    program = kernel("""
        constexpr int places[] = {64, 0, 128};
        struct Slot { Row row; __gm__ float* from; };
        __global__ AICORE void f(__gm__ float* x, __gm__ float* out, int count, int pick) {
            Slot slots[3];
            for (int i = 0; i < count; ++i) {
                TASSIGN(slots[i].row, places[i]);
                slots[i].from = x + 8 * i;
                Eight gm(slots[i].from);
                TLOAD(slots[i].row, gm);
            }
            pipe_barrier(PIPE_ALL);
            Slot chosen = slots[pick];
            out[0] = chosen.row.GetValue(1), out[1] = chosen.row.data()[2], out[2] = chosen.from[3];
            dcci(out, SINGLE_CACHE_LINE), dsb(DSB_DDR);
        }""")
    x, out = np.arange(24, dtype=np.float32), np.zeros(16, np.float32)
    assert program.run(x, out, 3, 2, entry="f").verdict == "clean"
    assert out[:3].tolist() == [17, 18, 19]
    (finding,) = program.check(x, out, 3, 3, entry="f").findings
    assert finding.kind == "out-of-bounds" and "of slots, which has 72 bytes" in finding.message


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("x[0] = *(float*)nullptr;", "out-of-bounds", ""),
        ("*(float*)0x7f0012345678 = 1;", "out-of-bounds", ""),
        ("Row row; Eight gm(x); TLOAD(row, gm);", "invalid", "TLOAD uses row before TASSIGN"),
        ("x[0] = 100 / n;", "invalid", "zero"),
        ("vadd((__ubuf__ float*)0, x, x, MODE_ZEROING);", "unsupported", "vadd is not modelled"),
        ("__VEC_SCOPE__ { RegTensor<float> v; }", "unsupported", "__VEC_SCOPE__"),
        ('asm volatile("NOP");', "unsupported", "inline assembly"),
        ("x[0] = fibonacci(n + 9);", "unsupported", "recursion"),
        ('system("touch ran");', "unsupported", "system is not modelled"),
    ],
)
def test_what_cannot_run_is_a_finding_at_its_line(kernel, body, kind, words):
    program = kernel(f"""
        extern "C" int system(const char*);
        int fibonacci(int n) {{ return n < 2 ? n : fibonacci(n - 1) * fibonacci(n - 2) + fibonacci(n - 3); }}
        __global__ AICORE void f(__gm__ float* x, int n) {{
            {body}
        }}""")
    with pytest.raises(ptolab.KernelError) as raised:
        program.run(np.zeros(8, np.float32), 0, entry="f")
    finding = raised.value.report.findings[0]
    assert (finding.kind, words in finding.message) == (kind, True)
    assert 9 in [at.line for at in (finding.locations[0], *finding.locations[0].origins())]
