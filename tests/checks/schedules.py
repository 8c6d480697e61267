"""A brute-force reference for the checker: tries every order in which the ops of a small program can end.

It knows nothing of clocks or graphs. It runs the hardware's rules directly: the scalar unit issues in order, each pipe
starts its ops in order, and an op stays in flight for as long as the schedule likes. Two ops race if some schedule has
both in flight at once. Starting an op as early as possible loses no such state, so the only choices are the
ends, and which of the receives that wait on different pipes takes a credit.
"""

from itertools import combinations
from typing import NamedTuple


class Op(NamedTuple):
    action: str  # work, set, wait, barrier, send, receive, notify or poll
    pipe: str
    key: object = None  # names the flag, the event or the signal word
    amount: int = 0
    reads: frozenset = frozenset()
    writes: frozenset = frozenset()
    atomic: bool = False
    line: int = 0


class Machine:
    """`cores` holds each core's ops. `senders(core, key)` lists the cores whose sends make one credit for it."""

    def __init__(self, cores, senders, in_order):
        self.cores, self.senders, self.in_order = cores, senders, in_order

    def count(self, states, core, action, key):
        return sum(
            op.amount or 1 for i, op in enumerate(self.cores[core]) if (core, i) in states and op[:3:2] == (action, key)
        )

    def waits_for(self, op, earlier):
        """Whether `op` cannot start until an earlier op of its core has ended."""
        if op.action == "barrier" and op.pipe in ("ALL", earlier.pipe):
            return True
        if earlier.pipe == "S":
            return bool(earlier.reads)  # the scalar unit waits for what it loads, but not for what it stores
        return earlier.pipe == op.pipe and op.pipe in self.in_order and self.clash(earlier, op)

    def may_start(self, core, index, started, ended):
        ops, op = self.cores[core], self.cores[core][index]
        for i, earlier in enumerate(ops[:index]):
            holds_issue = earlier.pipe in ("S", "ALL") and earlier.action != "set"
            if (holds_issue or earlier.pipe == op.pipe) and (core, i) not in started:
                return False
            if (core, i) not in ended and self.waits_for(op, earlier):
                return False
        nth = sum(earlier[:3:2] == op[:3:2] for earlier in ops[: index + 1])
        if op.action == "wait":
            return self.count(ended, core, "set", op.key) >= nth
        if op.action == "receive":
            taken = self.count(started, core, "receive", op.key)
            return all(self.count(ended, other, "send", op.key) > taken for other in self.senders(core, op.key))
        if op.action == "poll":
            return sum(self.count(ended, other, "notify", op.key) for other in range(len(self.cores))) >= op.amount
        return True

    def ends_at_once(self, core, index, ended):
        ops, op = self.cores[core], self.cores[core][index]
        if op.action in ("set", "send"):
            return all((core, i) in ended for i in range(index) if ops[i].pipe == op.pipe)
        return op.action != "work"

    def settle(self, started, ended):
        started, ended = set(started), set(ended)
        moved = True
        while moved:
            moved = False
            for core, ops in enumerate(self.cores):
                for index in range(len(ops)):
                    eager = ops[index].action != "receive" and (core, index) not in started
                    if eager and self.may_start(core, index, started, ended):
                        started.add((core, index))
                        moved = True
                    if (core, index) in started - ended and self.ends_at_once(core, index, ended):
                        ended.add((core, index))
                        moved = True
        return frozenset(started), frozenset(ended)

    @staticmethod
    def clash(a, b):
        return (
            not (a.atomic and b.atomic)
            and not a.pipe == b.pipe == "S"
            and bool(a.writes & (b.reads | b.writes) or a.reads & b.writes)
        )

    def explore(self):
        """The pairs of lines that race, and how the schedules end: a set of "hangs" and "ends"."""
        ops = {(core, index): op for core, code in enumerate(self.cores) for index, op in enumerate(code)}
        races, outcomes = set(), set()
        pending = [self.settle((), ())]
        seen = set(pending)
        while pending:
            started, ended = pending.pop()
            flying = [at for at in started - ended if ops[at].action == "work"]
            ready = [at for at in ops.keys() - started if self.may_start(*at, started, ended)]
            races |= {
                frozenset((ops[a].line, ops[b].line)) for a, b in combinations(flying, 2) if self.clash(ops[a], ops[b])
            }
            if not flying and not ready:
                outcomes.add("ends" if len(ended) == len(ops) else "hangs")
            for at in flying + ready:
                after = self.settle(started | {at}, ended | {at})
                if after not in seen:
                    seen.add(after)
                    pending.append(after)
        return races, outcomes
