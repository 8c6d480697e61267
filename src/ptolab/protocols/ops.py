"""One recorded step of a thread, and where it stands in the user's source."""

import linecache
import traceback
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple

from ptolab.diagnostics import InputError, Location
from ptolab.protocols import language


class CodePosition(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def location(self) -> Location:
        return Location(self.file, self.line, self.column, text=linecache.getline(self.file, self.line))


class OpKind(IntEnum):
    LOAD = auto()
    ACQUIRE = auto()
    STORE = auto()
    RELEASE = auto()
    DCCI = auto()
    BARRIER = auto()
    FENCE = auto()  # the `dcci` of a thread with no cache: a full barrier, but not one to add or remove
    # The ways in which a path stops.
    END = auto()
    FAIL = auto()
    CRASH = auto()
    TOO_LONG = auto()
    UNROLL = auto()  # a loop whose further rounds are recorded only if the search gets here
    STALE = auto()  # spinning for ever on a cached copy


LOADS = frozenset({OpKind.LOAD, OpKind.ACQUIRE})
STORES = frozenset({OpKind.STORE, OpKind.RELEASE})
BARRIERS = frozenset({OpKind.BARRIER, OpKind.FENCE})
NO_VARIABLE = -1


@dataclass(frozen=True, slots=True, eq=False)
class MemoryOp:
    """Ops are interned, so they compare by identity. `turn` counts earlier visits to the site: no path repeats an op.

    `value` is what a store writes, what a wait wants (if that is one number), a barrier's kind, a thread's result,
    or a failure's message. An atomic update is two `atomic` ops at one site: a load, and then a store if it writes.
    """

    kind: OpKind
    site: CodePosition
    variable: int = NO_VARIABLE
    value: Any = None
    turn: int = 0
    waits: bool = False
    dcci: bool = False
    atomic: bool = False

    @property
    def ends_update(self) -> bool:
        return self.atomic and self.kind in STORES


DCCI = "dcci"
DCCI_ON_MISS = "dcci-on-miss"


class RepairEdit(NamedTuple):
    """One part of a repair, next to the access at `site`.

    `kind` is a kind of barrier, DCCI for a `dcci` of that access's variable, or DCCI_ON_MISS for `dcci=True` on a wait.
    """

    kind: str
    before: bool
    site: CodePosition


class Edits(NamedTuple):
    added: frozenset[RepairEdit] = frozenset()
    removed: frozenset[CodePosition] = frozenset()


def _site(frame: traceback.FrameSummary) -> CodePosition:
    return CodePosition(frame.filename, frame.lineno or 1, (frame.colno or 0) + 1)


def failed_assertion(error: AssertionError) -> tuple[CodePosition, str]:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next(frame for frame in reversed(frames) if frame.filename != language.__file__)
    return _site(frame), str(error) or f"`{frame.line}` fails"


def definition(function: object) -> CodePosition:
    code = getattr(function, "__code__", None)
    return CodePosition(code.co_filename, code.co_firstlineno, 1) if code else CodePosition(repr(function), 1, 1)


def located(error: BaseException, called: CodePosition) -> InputError:
    """Locates the error at the innermost line in the file of the user's function that was `called`."""
    sites = [_site(frame) for frame in traceback.extract_tb(error.__traceback__) if frame.filename == called.file]
    reason = error.message if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(reason, (sites[-1] if sites else called).location())
