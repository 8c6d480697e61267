"""The keyword options of `run` and `check`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from ptolab.diagnostics import InputError
from ptolab.limits import Limits

if TYPE_CHECKING:
    from ptolab.findings import Finding
    from ptolab.inputs.compare import Golden
    from ptolab.jit.watch import Watch
    from ptolab.trace import Observer

ENGINE_NAMES = ("fast", "reference")
CORES = ("vector", "cube", "mix")


class Keywords(TypedDict, total=False):
    entry: str | Sequence[str] | None
    cores: str | None
    blocks: int
    devices: int
    insert_sync: bool
    check: bool
    strict: bool
    seed: int
    notes: bool
    record: bool
    expect: Mapping[str, Any]
    widen: bool
    intermediates: bool
    finite: bool
    engine: str
    limits: Limits | None
    watch: Watch | None
    stand_ins: Mapping[str, Callable[..., Any]] | None
    output: Callable[[str], None]
    observers: Sequence[Observer]
    assume: str | Sequence[str]


class Options(NamedTuple):
    entry: str | Sequence[str] | None = None  # a function, or a cube and a vector function launched together
    cores: str | None = None  # what a block of a C++ kernel runs on; left out, it follows from the source
    blocks: int = 1
    devices: int = 1
    insert_sync: bool = False  # take as ordered what `--enable-insert-sync` would order
    check: bool = True  # analyse hazards; deadlocks and bad accesses are found anyway
    strict: bool = False  # follow the vendor's manual where ptoas assumes more
    seed: int = 0  # picks among the legal schedules, and seeds made-up data
    notes: bool = False  # also list sync that ordered nothing
    record: bool = False  # keep every event, for `report.timeline()` and the HTML page
    expect: Sequence[Golden] = ()  # what the arrays should hold afterwards
    widen: bool = False  # if they do not, run again with f16 and bf16 kept as f32
    intermediates: bool = False  # keep the tensors that an orchestration allocates, for `report.intermediates`
    finite: bool = True  # warn of a NaN or an infinity that an op makes and that reaches an output
    engine: str = "fast"  # or "reference", which is slow but takes no short cuts
    limits: Limits = Limits()
    watch: Watch | None = None
    stand_ins: Mapping[str, Callable[..., Any]] | None = None  # for a program's C++ kernels, by name
    output: Callable[[str], None] = print  # takes what kernels print
    observers: Sequence[Observer] = ()
    assume: Sequence[str] = ()  # preconditions on the arguments, such as "n % 16 == 0"
    any_blocks: bool = False  # for `check`: `blocks` was left out, so it is searched too
    # Findings that the caller will set aside. Like waived ones, they must not keep others from being looked for.
    accepts: Callable[[Finding], bool] = lambda finding: False

    def silenced(self) -> Options:
        """For a run whose printing the user did not ask to see."""
        return self._replace(output=lambda text: None)

    @classmethod
    def for_check(cls, keywords: Keywords) -> Options:
        if keywords.get("blocks") is not None:
            return cls.of(keywords)
        return cls.of(keywords | {"blocks": 1})._replace(any_blocks=True)

    @classmethod
    def of(cls, keywords: Keywords) -> Options:
        if unknown := keywords.keys() - Keywords.__annotations__:
            raise TypeError(f"unknown option '{min(unknown)}'; the options are {', '.join(Keywords.__annotations__)}")
        given: dict[str, Any] = dict(keywords)
        if "expect" in given:
            from ptolab.inputs.compare import goldens_of

            given["expect"] = goldens_of(given["expect"])
        given["limits"] = given.get("limits") or Limits()
        stated = given.get("assume", ())
        given["assume"] = (stated,) if isinstance(stated, str) else tuple(stated)
        options = cls(**given)
        if not all(isinstance(text, str) for text in options.assume):
            raise InputError('assume takes conditions as text, such as ["n % 16 == 0"]')
        for name, least in (("blocks", 1), ("devices", 1), ("seed", 0)):
            value = getattr(options, name)
            if not hasattr(value, "__index__") or value < least:
                raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
        if options.cores not in (None, *CORES):
            raise InputError(f"cores must be 'vector', 'cube' or 'mix', not {options.cores!r}")
        if options.engine not in ENGINE_NAMES:
            raise InputError(f"engine must be 'fast' or 'reference', not {options.engine!r}")
        for name in ("blocks", "devices"):
            options.limits.admit(name, getattr(options, name))
        return options._replace(blocks=int(options.blocks), devices=int(options.devices), seed=int(options.seed))
