"""The cost of a task, and of the dispatch protocol within it."""

import time

import numpy as np

import ptolab
from ptolab.protocols.live import Cores

TASKS = 10_000
KERNELS = ptolab.load("func.func @idle(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index) { return }")


def best(function):
    def once():
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(once() for _ in range(5))


def chain(graph, x, y):
    for n in range(TASKS):
        graph.submit("idle", ptolab.In(x), y, n)


def fan_out(graph, x, y):
    for n in range(TASKS // 2):
        graph.submit("idle", ptolab.In(y), ptolab.Out(x[n]), n)
    for n in range(TASKS // 2):
        graph.submit("idle", ptolab.In(x[n]), ptolab.NoDep(y), n)


def feed(blocks):
    cores = Cores(108)
    for block in range(blocks):
        cores.dispatch(block % 108, 1)
        cores.finish(block % 108)
    cores.shutdown()


def main():
    x, y = np.zeros((TASKS, 8), np.float32), np.zeros(8, np.float32)
    for function in (chain, fan_out):
        program = ptolab.Orchestration(function, KERNELS)
        for check in (False, True):
            seconds = best(lambda program=program, check=check: program.run(x, y, check=check))
            print(f"{function.__name__:8} check={check!s:5} {seconds / TASKS * 1e6:6.1f} us a task")
    print(f"starting, feeding once and stopping 108 cores: {best(lambda: feed(108)) * 1e3:.2f} ms")
    print(f"dispatch protocol: {best(lambda: feed(TASKS)) / TASKS * 1e6:.1f} us for each core of a block")


if __name__ == "__main__":
    main()
