"""C++ for which clang writes parts of LLVM's language that the reader does not know."""

import numpy as np
import pytest

VECTOR = "typedef int v4 __attribute__((vector_size(16)));"
VIRTUAL = "struct B { virtual int g() { return 1; } }; struct D : B { int g() override { return 2; } };"


@pytest.mark.parametrize(
    ("declarations", "body"),
    [
        (VECTOR, "*(v4*)x = v4{7, 7, 7, 7};"),
        (VECTOR + "v4 table = {7, 7, 7, 7};", "x[0] = ((int*)&table)[n];"),
        (VIRTUAL, "B b; D d; B* p = n ? &b : &d; x[0] = p->g();"),
        ("", "void* to[] = {&&a, &&b}; goto *to[n & 1]; a: x[0] = 1; b: x[1] = 2;"),
    ],
    ids=["splat", "global splat", "virtual call", "computed goto"],
)
def test_what_cannot_be_read_is_incomplete(kernel, declarations, body):
    program = kernel(f"{declarations}\n__global__ AICORE void f(__gm__ int* x, int n) {{ {body} }}")
    assert program.check(np.zeros(4, np.int32), 1, blocks=1).verdict == "incomplete"


@pytest.mark.parametrize(
    ("tile", "is_aligned", "verdict"),
    [
        ("TileLeft<float, 32, 48, 32, 40>", 1, "incomplete"),
        ("TileRight<float, 48, 32, 33, 32>", 1, "incomplete"),
        ("TileLeft<float, 32, 48, 32, 40>", 0, "clean"),
        ("TileLeft<float, 32, 48, 32, 41>", 1, "clean"),
        ("TileLeft<half, 32, 48, 32, 40>", 1, "clean"),
    ],
)
def test_k_alignment_is_incomplete_where_it_would_move_the_boxes_of_a_factor(kernel, tile, is_aligned, verdict):
    program = kernel(f"__global__ AICORE void f(int n) {{ {tile} factor; factor.SetKAligned(n); }}")
    assert program.check(is_aligned, blocks=1).verdict == verdict


def test_a_variadic_entry_takes_its_named_parameters(kernel):
    x = np.zeros(1, np.int32)
    kernel("__global__ AICORE void f(__gm__ int* x, ...) { x[0] = 3; }").run(x, check=False)
    assert x[0] == 3
