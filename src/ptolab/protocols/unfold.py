"""Turns each thread's function into a tree of ops that forks on the value of every load.

A function cannot be forked, so it is run again from the top for each branch. The values that a variable can hold are
not known beforehand: each store contributes the first value it is seen with, and the search reports any others.
"""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice
from opcode import opmap
from types import CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any, NoReturn, TypeVar

from ptolab.diagnostics import InputError
from ptolab.protocols import language
from ptolab.protocols.language import BarrierKind, Condition, Order, Protocol, Thread, Update, Variable, word
from ptolab.protocols.models import BARRIER_BITS
from ptolab.protocols.ops import (
    NO_VARIABLE,
    STORES,
    CodePosition,
    MemoryOp,
    OpKind,
    definition,
    failed_assertion,
    located,
)

MAX_STEPS = 600  # on one path of one thread; the walks over a tree recurse this deep
RETRIES = 2  # failures of one atomic update that are recorded before the search shows that more can happen
THREAD_OPS = [name for name in vars(Thread) if not name.startswith("_")]

# An atomic update is modelled as compilers write it for any Armv8: `ldxr` or `ldaxr`, and then `stxr` or `stlxr`.
UPDATE_KINDS = {
    "relaxed": (OpKind.LOAD, OpKind.STORE),
    "acquire": (OpKind.ACQUIRE, OpKind.STORE),
    "release": (OpKind.LOAD, OpKind.RELEASE),
    "acq_rel": (OpKind.ACQUIRE, OpKind.RELEASE),
    "seq_cst": (OpKind.ACQUIRE, OpKind.RELEASE),
}

Result = TypeVar("Result")


class ReadBranch:
    """An op and what follows it: by value after a load, under None after anything else.

    A wait whose result is thrown away does not fork. What follows is under None, for each value in `alike`.
    """

    __slots__ = ("alike", "children", "op")

    def __init__(self, op: MemoryOp, forks: bool = True) -> None:
        self.op = op
        self.alike: list[int] | None = None if forks else []
        self.children: dict[int | None, ReadBranch] = {}


Job = tuple[str, tuple[int, ...]]  # a thread, and the values that its loads return


class Unfolding:
    """The trees of a protocol's threads. They hold for every memory model, and only grow."""

    def __init__(self, protocol: Protocol) -> None:
        if not protocol.threads:
            raise InputError(f"protocol {protocol.name} has no threads")
        self.protocol = protocol
        self.values = [[variable.initial] for variable in protocol.variables]
        self.tops: dict[str, dict[int | None, ReadBranch]] = {name: {} for name in protocol.threads}
        self.rounds: dict[CodePosition, int] = {}  # a loop is recorded for this many times its first number of rounds
        self.has_atomics = False
        self.postponed: dict[CodePosition, list[Job]] = {}
        self._readers: list[list[tuple[Job, MemoryOp]]] = [[] for _ in protocol.variables]
        self._jobs: deque[Job] = deque((name, ()) for name in protocol.threads)
        self._ops: dict[tuple[object, ...], MemoryOp] = {}
        self._sites: dict[tuple[str, CodeType, int], tuple[CodePosition, bool]] = {}
        self._seeded: set[tuple[str, CodePosition, int, int]] = set()
        self._calls = 0

    def grow(self, budget: int) -> bool:
        """Record every outstanding branch, unless that takes the calls made so far beyond `budget`."""
        while self._jobs and self._calls <= budget:
            self._calls += _Recorder(self, self._jobs.popleft()).run()
        return not self._jobs

    def add_value(self, variable: int, value: int) -> None:
        if value not in self.values[variable]:
            self.values[variable].append(value)
            for job, op in self._readers[variable]:
                self._fork(job, op, value)

    def add_reader(self, job: Job, op: MemoryOp) -> None:
        self._readers[op.variable].append((job, op))
        for value in self.values[op.variable]:
            self._fork(job, op, value)

    def add_writer(self, thread: str, op: MemoryOp) -> None:
        # Taking every value would never end for `store(x, load(x) + 1)`.
        key = (thread, op.site, op.turn, op.variable)
        if key not in self._seeded:
            self._seeded.add(key)
            self.add_value(op.variable, op.value)

    def unroll(self, wait: CodePosition) -> None:
        self.rounds[wait] = 2 * self.rounds.get(wait, 1)
        self._jobs.extend(self.postponed.pop(wait))

    def ops(self, thread: str) -> Iterator[MemoryOp]:
        """Every op on any recorded path of a thread."""
        stack = list(self.tops[thread].values())
        while stack:
            branch = stack.pop()
            stack.extend(branch.children.values())
            yield branch.op

    def op(self, *fields: Any) -> MemoryOp:
        if fields not in self._ops:
            self._ops[fields] = MemoryOp(*fields)
        return self._ops[fields]

    def call(self, frame: FrameType) -> tuple[CodePosition, bool]:
        """Where the user's call in or above `frame` stands, and whether its result is thrown away."""
        while frame.f_back and frame.f_code.co_filename == language.__file__:
            frame = frame.f_back
        code = frame.f_code
        key = (code.co_filename, code, frame.f_lasti)
        if key not in self._sites:
            _, _, column, _ = next(islice(code.co_positions(), frame.f_lasti // 2, None))
            following = next(opcode for opcode in code.co_code[frame.f_lasti + 2 :: 2] if opcode != opmap["CACHE"])
            site = CodePosition(code.co_filename, frame.f_lineno, (column or 0) + 1)
            self._sites[key] = (site, following == opmap["POP_TOP"])
        return self._sites[key]

    def _fork(self, job: Job, op: MemoryOp, value: int) -> None:
        if op.value is None or op.value == value:
            thread, values = job
            self._jobs.append((thread, (*values, value)))


class _Stop(BaseException):
    """Ends one run of a thread's function. It is no `Exception`, so that the function does not catch it."""


class _Recorder(Thread):
    """Runs a thread's function on given load values, up to the first load beyond them."""

    def __init__(self, unfolding: Unfolding, job: Job) -> None:
        self._unfolding = unfolding
        self._job = job
        self._name = job[0]
        self._values = iter(job[1])
        self._cached = self._name in unfolding.protocol.cached
        self._slot = unfolding.tops[self._name]  # the next op is `_slot[_key]`
        self._key: int | None = None
        self._steps = 0
        self._turns: Counter[CodePosition] = Counter()
        self._rounds: Counter[tuple[CodePosition, int, int | None]] = Counter()
        self._lines: dict[int, None] = {}
        self._stopped = False
        self._in_function = False

    def run(self) -> int:
        """Returns the number of steps taken."""
        body = self._unfolding.protocol.threads[self._name]
        home = definition(body)
        try:
            self._end(OpKind.END, home, _frozen(body(self)))
        except _Stop:
            pass
        except AssertionError as error:
            self._end(OpKind.FAIL, *failed_assertion(error))
        except (Exception, SystemExit) as error:
            # No execution may be able to produce these values, so this counts only if the search gets here.
            self._end(OpKind.CRASH, home, located(error, home))
        return self._steps + 1

    def load(self, variable: Variable) -> int:
        return self._read(self._step(OpKind.LOAD, self._index(variable)))

    def load_acquire(self, variable: Variable) -> int:
        return self._read(self._step(OpKind.ACQUIRE, self._index(variable)))

    def store(self, variable: Variable, value: int) -> None:
        self._step(OpKind.STORE, self._index(variable), word(value))

    def store_release(self, variable: Variable, value: int) -> None:
        self._step(OpKind.RELEASE, self._index(variable), word(value))

    def barrier(self, kind: BarrierKind = "full") -> None:
        if kind not in BARRIER_BITS:
            raise InputError(f"there is no {kind!r} barrier; choose from {', '.join(BARRIER_BITS)}")
        self._step(OpKind.BARRIER, NO_VARIABLE, kind)

    def dcci(self, variable: Variable | None = None) -> None:
        lines = list(self._lines) if variable is None else [self._index(variable)]
        if not self._cached:
            self._step(OpKind.FENCE, NO_VARIABLE, "full")
            return
        for index in lines:
            self._step(OpKind.DCCI, index)

    def wait_until(self, variable: Variable, condition: Condition, *, acquire: bool = False, dcci: bool = False) -> int:
        wanted = None if callable(condition) else word(condition)
        branch = self._step(OpKind.ACQUIRE if acquire else OpKind.LOAD, self._index(variable), wanted, True, bool(dcci))
        value = self._read(branch)
        if callable(condition) and not self._apply(condition, value):
            raise self._stop()
        if branch.alike is not None:
            if value not in branch.alike:
                branch.alike.append(value)
            if value != branch.alike[0]:
                raise self._stop()
            self._key = None
        self._count_round(branch.op, self._key, 1)
        return value

    def fetch_update(self, variable: Variable, update: Update, order: Order = "relaxed", *, wait: bool = False) -> int:
        if order not in UPDATE_KINDS:
            raise InputError(f"there is no order {order!r}; choose from {', '.join(UPDATE_KINDS)}")
        self._unfolding.has_atomics = True
        load, store = UPDATE_KINDS[order]
        index = self._index(variable)
        branch = self._step(load, index, waits=bool(wait), atomic=True)
        old = self._read(branch)
        new = self._apply(update, old)
        if new is None:
            if wait:
                raise self._stop()
            self._count_round(branch.op, None, RETRIES)
            return old
        if wait:
            self._count_round(branch.op, old, 1)
        self._turns[branch.op.site] -= 1  # the load and the store are one visit to the site
        self._step(store, index, word(new), atomic=True)
        return old

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(f"a thread has no op `{name}`; it has {', '.join(THREAD_OPS)}")

    def _apply(self, function: Callable[[int], Result], value: int) -> Result:
        self._in_function = True
        result = function(value)
        self._in_function = False
        return result

    def _count_round(self, op: MemoryOp, value: int | None, allowed: int) -> None:
        """Postpones the rest of a path that has come through `op` with `value` too often, as it may be a loop."""
        seen = (op.site, op.variable, value)
        self._rounds[seen] += 1
        if self._rounds[seen] > allowed * self._unfolding.rounds.get(op.site, 1):
            self._end(OpKind.UNROLL, op.site)
            self._unfolding.postponed.setdefault(op.site, []).append(self._job)
            raise self._stop()

    def _index(self, variable: Variable) -> int:
        known = self._unfolding.protocol.variables
        if not isinstance(variable, Variable):
            raise InputError(f"expected a shared variable, not {variable!r}")
        if variable.index >= len(self._unfolding.values) or known[variable.index] is not variable:
            raise InputError(f"{variable.name} was not declared in this protocol before its threads ran")
        if variable.line:
            self._lines[variable.line.start] = None
        return variable.index

    def _step(
        self,
        kind: OpKind,
        variable: int,
        value: object = None,
        waits: bool = False,
        dcci: bool = False,
        atomic: bool = False,
    ) -> ReadBranch:
        if self._stopped:
            raise _Stop
        if self._in_function:
            raise InputError("the function of a wait or an update may only look at the value that it is given")
        branch = self._slot.get(self._key)
        if branch is None or branch.op.kind is OpKind.UNROLL:
            site, discarded = self._unfolding.call(sys._getframe(2))
            if self._steps >= MAX_STEPS:
                self._end(OpKind.TOO_LONG, site)
                raise self._stop()
            op = self._unfolding.op(kind, site, variable, value, self._turns[site], waits, dcci, atomic)
            branch = self._slot[self._key] = ReadBranch(op, forks=atomic or not (waits and discarded))
            if kind in STORES:
                self._unfolding.add_writer(self._name, op)
        op = branch.op
        if (op.kind, op.variable, op.value) != (kind, variable, value):
            raise InputError(_UNREPEATABLE)
        self._steps += 1
        self._turns[op.site] += 1
        self._slot = branch.children
        self._key = None
        return branch

    def _read(self, branch: ReadBranch) -> int:
        value = self._key = next(self._values, None)
        if value is None:
            self._unfolding.add_reader(self._job, branch.op)
            raise self._stop()
        return value

    def _stop(self) -> _Stop:
        self._stopped = True  # a `finally` in the thread's function may still make calls
        return _Stop()

    def _end(self, kind: OpKind, site: CodePosition, value: object = None) -> None:
        if self._stopped:
            return
        if kind is not OpKind.CRASH and next(self._values, None) is not None:
            kind, value = OpKind.CRASH, InputError(_UNREPEATABLE, site.location())
        self._slot[self._key] = ReadBranch(self._unfolding.op(kind, site, NO_VARIABLE, value))


_UNREPEATABLE = "a thread did something else when run again; it may depend only on the values that it loads"


def _frozen(result: object) -> object:
    if isinstance(result, GeneratorType | CoroutineType):
        result.close()
        raise InputError("a thread is a plain function, with no `yield` or `async`")
    try:
        hash(result)
    except TypeError:
        raise InputError(f"a thread's result must be hashable, such as a number or a tuple, not {result!r}") from None
    return result
