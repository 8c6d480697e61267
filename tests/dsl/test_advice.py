"""A finding in a Python kernel is repaired in Python."""

import numpy as np

from ptolab import pto


def test_advice_names_the_python_function():
    @pto.jit(target="a3", insert_sync=False)
    def kernel(x):
        tile = pto.alloc_tile([8, 64], pto.f32).fill(1)
        tile += tile
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.pipe_barrier(pto.Pipe.V)

    (finding,) = kernel.check(np.zeros(8, np.float32)).findings
    assert "`pto.pipe_barrier(pto.Pipe.V)`" in finding.help
