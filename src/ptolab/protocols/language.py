"""What a protocol is written in: shared variables, and plain functions that reach them through a `Thread`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

from ptolab.diagnostics import InputError

BarrierKind = Literal["full", "store", "load"]
Order = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
Update = Callable[[int], int | None]
Condition = int | Callable[[int], bool]
Body = Callable[["Thread"], object]
FinalCheck = Callable[[Mapping[str, Any]], object]


def word(value: object) -> int:
    if not isinstance(value, int):
        raise InputError(f"shared variables hold integers, not {value!r}")
    return int(value)


class Variable:
    """One shared word. `line` holds the indices of the words in its cache line; a register has none."""

    __slots__ = ("index", "initial", "line", "name")

    def __init__(self, name: str, index: int, initial: int, line: range) -> None:
        self.name = name
        self.index = index
        self.initial = initial
        self.line = line

    def __bool__(self) -> bool:
        raise InputError(f"{self.name} is a shared variable, not its value; read it with `load`")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return bool(self)  # the same mistake, with the same error
        return self is other

    def __repr__(self) -> str:
        return f"the variable {self.name}"

    def __hash__(self) -> int:
        return self.index


class Thread(ABC):
    """All that a thread can do to shared memory. The explorer records these calls; the runtime executes them."""

    __slots__ = ()

    @abstractmethod
    def load(self, variable: Variable) -> int:
        """Read a variable."""

    @abstractmethod
    def load_acquire(self, variable: Variable) -> int:
        """Read a variable before any later access of this thread takes effect (`ldar`)."""

    @abstractmethod
    def store(self, variable: Variable, value: int) -> None:
        """Write a variable."""

    @abstractmethod
    def store_release(self, variable: Variable, value: int) -> None:
        """Write a variable after every earlier access of this thread has taken effect (`stlr`)."""

    @abstractmethod
    def barrier(self, kind: BarrierKind = "full") -> None:
        """Order everything (`dmb ish`), stores with stores (`dmb ishst`), or loads with all after (`dmb ishld`)."""

    @abstractmethod
    def wait_until(self, variable: Variable, condition: Condition, *, acquire: bool = False, dcci: bool = False) -> int:
        """Spin until the variable equals `condition`, or satisfies it if it is a function, and return its value.

        With `acquire` the polls are acquiring loads. With `dcci` each miss is followed by `dcci(variable)`.
        """

    @abstractmethod
    def dcci(self, variable: Variable | None = None) -> None:
        """Write back and drop the variable's cache line, or every line. With no cache, it is a full barrier."""

    @abstractmethod
    def fetch_update(self, variable: Variable, update: Update, order: Order = "relaxed", *, wait: bool = False) -> int:
        """Replace the variable's value by `update(value)`, with no other write in between, and return the old value.

        If `update` returns None, nothing is written; with `wait`, the thread then tries again until it can write.
        """

    def fetch_add(self, variable: Variable, amount: int, order: Order = "relaxed") -> int:
        """Add to a variable atomically, and return its old value."""
        return self.fetch_update(variable, lambda old: old + amount, order)

    def exchange(self, variable: Variable, value: int, order: Order = "relaxed") -> int:
        """Write a variable atomically, and return its old value."""
        return self.fetch_update(variable, lambda _: word(value), order)

    def compare_and_swap(
        self, variable: Variable, expected: int, value: int, order: Order = "relaxed", *, wait: bool = False
    ) -> int:
        """Write `value` if the variable holds `expected`, and return its old value. With `wait`, spin until it does."""
        return self.fetch_update(variable, lambda old: word(value) if old == word(expected) else None, order, wait=wait)

    def check(self, condition: object, message: str) -> None:
        """An `assert` that `python -O` keeps."""
        if not condition:
            raise AssertionError(message)


class Protocol:
    """Threads over shared variables."""

    def __init__(self, name: str) -> None:
        self.name = str(name)
        self.variables: list[Variable] = []
        self.threads: dict[str, Body] = {}
        self.cached: set[str] = set()
        self.final_checks: list[FinalCheck] = []
        self._names: set[str] = set()

    def variable(self, name: str, initial: int = 0) -> Variable:
        """A word of memory with a cache line to itself."""
        index = len(self.variables)
        return self._declare(name, initial, range(index, index + 1))

    def register(self, name: str, initial: int = 0) -> Variable:
        """A word that no thread caches."""
        return self._declare(name, initial, range(0))

    def line(self, name: str, /, **fields: int) -> tuple[Variable, ...]:
        """Words that share one cache line, given as `field=initial` and returned in that order."""
        start = len(self.variables)
        line = range(start, start + len(fields))
        return tuple(self._declare(f"{name}.{field}", initial, line) for field, initial in fields.items())

    def thread(self, body: Body, name: str | None = None, *, cached: bool = False) -> Body:
        """Add a thread; also a decorator. A `cached` one runs in order behind a non-coherent write-back cache."""
        if not callable(body):
            raise InputError(f"a thread is a function of one argument, not {body!r}")
        name = self._claim(name or getattr(body, "__name__", f"thread{len(self.threads)}"))
        self.threads[name] = body
        if cached:
            self.cached.add(name)
        return body

    def aicore(self, body: Body) -> Body:
        """The decorator form of `thread(body, cached=True)`."""
        return self.thread(body, cached=True)

    def at_end(self, check: FinalCheck) -> FinalCheck:
        """Add assertions on how an execution ends: they get each variable's value and each thread's result by name."""
        self.final_checks.append(check)
        return check

    def _declare(self, name: str, initial: int, line: range) -> Variable:
        if not isinstance(initial, int):
            raise InputError(f"{name} must start as an integer, not {initial!r}")
        variable = Variable(self._claim(name), len(self.variables), initial, line)
        self.variables.append(variable)
        return variable

    def _claim(self, name: str) -> str:
        if not isinstance(name, str):
            raise InputError(f"a name is a string, not {name!r}")
        if name in self._names:
            raise InputError(f"protocol {self.name} already has a thread or variable named {name}")
        self._names.add(name)
        return name
