"""How the explorer's cost grows with cores, and what the same protocols cost the runtime."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from ptolab.protocols.builtin import BUILTIN, PLATFORMS, builtin
from ptolab.protocols.explorer import DEFAULT_LIMIT
from ptolab.protocols.live import Cores
from ptolab.protocols.survey import survey

CORES = (1, 2, 3, 4, 6, 8, 12, 16)
PATIENCE = 0.5  # seconds: a table that took longer is not tried with more cores
ROUNDS = 20_000


def best(action: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(5):
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def tables() -> None:
    print("Every version under every model")
    print(f"{'protocol':10} {'platform':8} {'cores':>5} {'states':>9} {'CPU s':>7}")
    for name in BUILTIN:
        for platform in PLATFORMS:
            for cores in CORES:
                start = time.process_time()
                table = survey(name, builtin(name, cores, platform), (), DEFAULT_LIMIT, explain=False)
                seconds = time.process_time() - start
                results = [cell.result for cells in table.rows.values() for cell in cells]
                states = sum(result.states for result in results)
                note = "  incomplete" if any(result.incomplete for result in results) else ""
                print(f"{name:10} {platform:8} {cores:5} {states:9} {seconds:7.2f}{note}", flush=True)
                if seconds > PATIENCE:
                    break


def start_and_stop(count: int) -> None:
    cores = Cores(count)
    for core in range(count):
        cores.start(core)
    cores.shutdown()


def dispatch() -> None:
    cores = Cores(1)
    for payload in range(ROUNDS):
        cores.dispatch(0, payload)
        cores.finish(0)


def command() -> None:
    words = [sys.executable, "-c", "from ptolab.cli import main; main()", "explore", "handshake"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if "hardened" not in done.stdout:
        raise SystemExit(done.stderr)


def main() -> None:
    for count in (72, 108):
        print(f"start and stop {count} cores: {best(partial(start_and_stop, count)) * 1e3:.2f} ms")
    print(f"one dispatch with ACK and FIN: {best(dispatch) / ROUNDS * 1e6:.2f} us\n")
    tables()
    print(f"\nptolab explore handshake, whole process: {best(command, time.perf_counter):.2f} s")


if __name__ == "__main__":
    main()
