"""A task graph written in Python: halve a matrix until its first element is below 1, then leave out an edge."""

import numpy as np

import ptolab
from ptolab import In, Out

# Each block scales one row. The runtime fills in %rows from the tensors, and the last two parameters by their names.
KERNELS = ptolab.load("""
!tile = !pto.tile_buf<vec, 1x64xf32>
!matrix = !pto.tensor_view<?x?xf32>
!row = !pto.partition_tensor_view<1x64xf32>
func.func @scale(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %factor: f32, %rows: index,
                 %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %block = arith.index_cast %__pypto_spmd_block_idx : i32 to index
  %X = pto.make_tensor_view %x, shape = [%rows, %c64], strides = [%c64, %c1] : !matrix
  %Y = pto.make_tensor_view %y, shape = [%rows, %c64], strides = [%c64, %c1] : !matrix
  %from = pto.partition_view %X, offsets = [%block, %c0], sizes = [%c1, %c64] : !matrix
  %to = pto.partition_view %Y, offsets = [%block, %c0], sizes = [%c1, %c64] : !matrix
  %t = pto.alloc_tile : !tile
  pto.tload ins(%from : !row) outs(%t : !tile)
  pto.tmuls ins(%t, %factor : !tile, f32) outs(%t : !tile)
  pto.tstore ins(%t : !tile) outs(%to : !row)
  return
}
""")


async def halve(graph, x, out):
    """How many tasks there are depends on what earlier ones computed. Every edge is inferred."""
    rows = x.shape[0]
    while await graph.read(x, 0, 0) >= 1:
        smaller = graph.alloc(x.shape, "f32")
        graph.submit("scale", In(x), Out(smaller), 0.5, blocks=rows)
        x = smaller
    graph.submit("scale", In(x), Out(out), 1.0, blocks=rows)


def reuse(graph, x, out, careful):
    """The runtime never makes a writer wait for a reader, so that edge has to be given."""
    reader = graph.submit("scale", In(x), Out(out), 2.0)
    graph.submit("scale", In(x), Out(x), 0.0, after=[reader] if careful else [])


def main():
    x, out = np.full((100, 64), 40, np.float32), np.zeros((100, 64), np.float32)
    print(ptolab.Orchestration(halve, KERNELS).run(x, out, insert_sync=True))
    assert (out == 40 / 64).all()

    program = ptolab.Orchestration(reuse, KERNELS)
    print(program.check(x, out, False, insert_sync=True))
    assert program.check(x, out, True, insert_sync=True).verdict == "clean"


if __name__ == "__main__":
    main()
