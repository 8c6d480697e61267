"""Sums an array across four devices. Each chunk goes round the ring once to be summed, and once more to be shared."""

import numpy as np

import ptolab
from ptolab import pto

RANKS = 4
STEPS = 2 * (RANKS - 1)


@pto.jit(target="a3")
def all_reduce(x, out, inbox, arrived, context: pto.CommContext):
    rank = context.rank
    right = (rank + 1) % RANKS
    chunk = pto.load(x[rank])
    for step in pto.range(STEPS):
        context.peer(inbox, right)[step] = chunk  # each step has its own slot, so none is overwritten unread
        pto.fence()  # the data must land before the signal does
        pto.comm.notify(context.peer(arrived, right), 1, "add")
        pto.comm.wait(arrived, step + 1, ">=")

        pto.tile.load(inbox[step], chunk)
        which = (rank - step - 1) % RANKS
        with pto.if_(step < RANKS - 1):
            chunk += pto.load(x[which])
        with pto.if_(step >= RANKS - 2):
            out[which] = chunk


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((RANKS, RANKS, 256), np.float32)  # device, chunk, element
    inbox = ptolab.Window([np.zeros((STEPS, 256), np.float32) for _ in range(RANKS)])
    arrived = ptolab.Window([np.zeros(1, np.int32) for _ in range(RANKS)])
    out = [pto.expect(x.sum(axis=0))] * RANKS
    print(all_reduce.test(list(x), out, inbox, arrived, ptolab.COMM_CONTEXT, devices=RANKS))
