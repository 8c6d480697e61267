"""The rows of A5's micro-ops. `ops.read_module` adds them to the table when a file first uses one."""

from ptolab.ops.micro import cube, dma, simt, unmodelled, vector, vmi

ROWS = (*vector.ROWS, *vmi.ROWS, *dma.ROWS, *cube.ROWS, *simt.ROWS, *unmodelled.ROWS)
