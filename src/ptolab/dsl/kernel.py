"""`@pto.jit`, and what can be done with a kernel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.load import target_named
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.dsl.choices import choose
from ptolab.dsl.definition import Definition, Kinds, module_of
from ptolab.dsl.expected import Expected
from ptolab.dsl.parameters import Constant, const_expr, declared, passed
from ptolab.dsl.places import misuse
from ptolab.dsl.python_state import nested_codes
from ptolab.dsl.rewrite import rewritten
from ptolab.dsl.trace import FunctionTrace, Unit, active
from ptolab.ir import Symbol
from ptolab.ops.kinds import places_its_tiles

if TYPE_CHECKING:
    from ptolab.dsl.testing import Moment
    from ptolab.inputs.bind import Entry
    from ptolab.jit.watch import Snapshot
    from ptolab.report import Report

_Helper = TypeVar("_Helper", bound=Callable[..., Any])


class _Launch(NamedTuple):
    program: TracedProgram
    arguments: dict[str, Any]  # without the constants
    options: dict[str, Any]


class TracedProgram(KernelProgram):
    language = "dsl"
    has_path = False

    def entry(self, options: Options) -> Entry:
        if options.watch:
            from ptolab.dsl.testing import per_statement

            options = options._replace(watch=per_statement(options.watch, self.module))
        return super().entry(options)

    @property
    def level(self) -> int:
        """The level that it compiles at: 3 if its tiles have addresses."""
        return 3 if places_its_tiles(self.module) else 2


class KernelCall(NamedTuple):
    kernel: Kernel
    arguments: dict[str, Any]  # with the constants
    options: dict[str, Any]


# Set while a command runs a file to find its kernels. The file's own launches are then not judged.
ON_LAUNCH: ContextVar[Callable[[KernelCall], None] | None] = ContextVar("on_launch", default=None)


class Kernel:
    """A function that is traced once for each set of argument types and constants.

    Each method takes the kernel's own arguments and then, as keywords, `arch` and the options of `Program.run`.
    """

    def __init__(self, members: Sequence[Definition], arch: str, insert_sync: bool) -> None:
        self._members = members  # one function, or those that are launched together on the same arguments
        self._arch = arch
        self._insert_sync = insert_sync
        self._programs: dict[tuple[str, bool, tuple[Kinds, ...]], TracedProgram] = {}
        self.name = members[0].name
        self.codes: list[CodeType] = [member.code for member in members]
        annotations = members[0].annotations
        self.constants = [name for name in annotations if annotations[name] is const_expr]
        self.parameters = [name for name in annotations if annotations[name] is not const_expr]

    def lacking(self, named: Mapping[str, Any], defaults: bool = True) -> list[str]:
        """The parameters that need an argument before it can be traced, and have none in `named`."""
        member = self._members[0]
        return [
            name
            for name, parameter in member.signature.parameters.items()
            if name not in named
            and declared(member.annotations[name]) is None
            and (parameter.default is inspect.Parameter.empty or not defaults)
        ]

    def includes(self, other: Kernel, name: str) -> bool:
        """Whether it was merged from the other, or mentions the global `name` that holds the other."""
        mentioned = (inner.co_names for code in self.codes for inner in nested_codes(code))
        return other is not self and (set(other.codes) < set(self.codes) or any(name in names for names in mentioned))

    def error(self, message: str) -> InputError:
        return self._members[0].error(message)

    def _split(self, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        own = {name: keywords[name] for name in keywords if any(name in member.annotations for member in self._members)}
        return own, {name: value for name, value in keywords.items() if name not in own}

    def prepare(self, args: Sequence[Any], keywords: Mapping[str, Any], partial: bool, **launch: Any) -> _Launch:
        """Traces it for these arguments, unless that has been done. `launch` has options that no parameter hides."""
        own, options = self._split(keywords)
        options |= launch
        target = target_named(options.pop("arch", None) or self._arch)
        bound = [
            member.bind(args, {name: own[name] for name in own.keys() & member.annotations}, partial)
            for member in self._members
        ]
        if on_launch := ON_LAUNCH.get():
            on_launch(KernelCall(self, bound[0], options | {"arch": target.name}))
        kinds = tuple(member.kinds(arguments) for member, arguments in zip(self._members, bound, strict=True))
        insert_sync = bool(options.setdefault("insert_sync", self._insert_sync))
        key = target.name, insert_sync, kinds
        if key not in self._programs:
            unit = Unit(target)
            for member, each in zip(self._members, kinds, strict=True):
                member.trace(unit, each, entry=True)
            self._programs[key] = TracedProgram(module_of(unit, insert_sync), target)
        pairs = zip(bound[0].items(), kinds[0], strict=True)
        arguments = {name: argument for (name, argument), kind in pairs if not isinstance(kind, Constant)}
        return _Launch(self._programs[key], arguments, options)

    def _run(self, launch: _Launch, changing: bool) -> Report:
        program, arguments, options = launch
        if changing and ON_LAUNCH.get():
            return program.execute([*arguments.values()], Options.of(options))  # type: ignore[arg-type]
        return (program.run if changing else program.check)(*arguments.values(), **options)

    def __call__(self, /, *args: Any, **keywords: Any) -> Report:
        """Runs it, checked, and updates its arrays in place. Raises KernelError if the verdict is error or incomplete.

        Inside another kernel, it is a call.
        """
        if trace := active():
            return self._call(trace, args, keywords)  # type: ignore[no-any-return]
        return self._run(self.prepare(args, keywords, partial=False), changing=True)

    run = __call__

    def _call(self, trace: FunctionTrace, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """A kernel for a kind of core of its own becomes a function of the module. Any other is traced in place."""
        for member in self._members:
            if member.core in (None, trace.core):
                return member.body(*args, **keywords)
            if trace.core:
                raise misuse(f"{member.name} is for the {member.core} core, but this code is for the {trace.core} core")
            arguments = member.bind(args, keywords, partial=False)
            kinds = member.kinds(arguments)
            pairs = zip(arguments.items(), kinds, strict=True)
            values = [passed(name, kind, item) for (name, item), kind in pairs if not isinstance(kind, Constant)]
            callee = member.trace(trace.unit, kinds, entry=False)
            trace.emit("func.call", {"values": values}, {"callee": Symbol(callee.symbol)})
        return None

    def __getitem__(self, launch: int | tuple[int, Any]) -> Callable[..., Report]:
        """`kernel[blocks](...)`. A stream after the count, as PTODSL takes, means nothing here."""
        blocks = launch[0] if isinstance(launch, tuple) else launch

        def run(*args: Any, **keywords: Any) -> Report:
            return self._run(self.prepare(args, keywords, partial=False, blocks=blocks), changing=True)

        return run

    def check(self, /, *args: Any, **keywords: Any) -> Report:
        """Only reports, and changes no argument. Annotated arguments may be left out, and are then searched."""
        return self._run(self.prepare(args, keywords, partial=True), changing=False)

    def test(self, /, *args: Any, **keywords: Any) -> Report:
        """Asserts that the verdict is clean, and that each output given as `pto.expect(...)` comes out so."""
        from ptolab.dsl.testing import goldens, outputs
        from ptolab.report.text import mismatch_text

        __tracebackhide__ = True
        member, (own, options) = self._members[0], self._split(keywords)
        arguments = member.bind(args, {name: own[name] for name in own.keys() & member.annotations}, partial=False)
        wanted: dict[str, list[Expected | None]] = {name: [] for name in arguments}
        for name, annotation in member.annotations.items():
            element = getattr(annotation, "element", None)
            filled = outputs(arguments[name], element and element.name, wanted[name])
            arguments[name] = filled if any(wanted[name]) else arguments[name]
        if not any(map(any, wanted.values())):
            raise misuse("nothing would be compared; pass pto.expect(values) in the place of each output")
        count = len(args)
        launch = self.prepare([*arguments.values()][:count], own | dict([*arguments.items()][count:]) | options, False)
        settings = Options.of(launch.options)  # type: ignore[arg-type]
        parameters = launch.program.parameters(Options())
        expect = [golden for p in parameters for golden in goldens(p.name, p.element, wanted[p.name])]
        report, _ = launch.program.run_on_copies([*launch.arguments.values()], settings._replace(expect=expect))
        if ON_LAUNCH.get():
            return report
        if report.verdict != "clean":
            raise AssertionError(f"{self.name} is not clean:\n{report}")
        if report.mismatches:
            raise AssertionError("\n".join([f"{self.name} gave wrong values:", *map(mismatch_text, report.mismatches)]))
        return report

    def watch(
        self,
        /,
        *args: Any,
        line: int | str,
        core: str | None = None,
        block: int | None = None,
        iteration: int | tuple[int, ...] | None = None,
        **keywords: Any,
    ) -> list[Moment]:
        """Its tiles and numbers each time that it passes `line`, a number or some of that line's text.

        It runs on copies of the arguments, and does not raise for a finding. `iteration` holds the loops' counters.
        """
        from ptolab.dsl.testing import Moment, line_of
        from ptolab.jit.watch import Watch

        launch, moments = self.prepare(args, keywords, partial=True), list[Moment]()
        counters = (iteration,) if isinstance(iteration, int) else iteration

        def keep(now: Snapshot) -> None:
            if core in (None, now.core) and block in (None, now.block) and counters in (None, now.iteration):
                moments.append(Moment.of(now))

        at = line_of(launch.program.module, line)
        launch.options.update(watch=Watch([f"{at.file}:{at.line}"], keep), check=False)
        self._run(launch, changing=False)
        return moments

    def program(self, /, *args: Any, **keywords: Any) -> KernelProgram:
        """The traced kernel, like a result of `ptolab.load`. Arguments are needed only where they give a type."""
        _, options = self._split(keywords)
        if unknown := options.keys() - {"arch", "insert_sync"}:
            raise TypeError(f"{self.name} has no parameter '{min(unknown)}'")
        return self.prepare(args, keywords, partial=True).program

    def ir(self, /, *args: Any, **keywords: Any) -> str:
        """Its IR text, which `ptolab.load` and ptoas read. It records `insert_sync`, which ptoas needs as a flag."""
        return str(self.program(*args, **keywords))

    mlir_text = __str__ = ir

    def compile(self, /, *args: Any, **keywords: Any) -> str:
        """C++ for pto-isa. It takes the options of `Program.compile`; `level` is 3 if the tiles have addresses."""
        program, _, options = self.prepare(args, keywords, partial=True)
        options.setdefault("level", program.level)
        return program.compile(**options)

    def __repr__(self) -> str:
        return f"<kernel {' + '.join(member.name for member in self._members)} for {self._arch}>"


@overload
def jit(function: Callable[..., Any], /) -> Kernel: ...
@overload
def jit(
    name: str | None = ...,
    *,
    target: str = ...,
    kernel_kind: str | None = ...,
    insert_sync: bool | None = ...,
    ast_rewrite: bool = ...,
    mode: str = ...,
    backend: str = ...,
    entry: bool = ...,
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    name: Any = None,
    *,
    target: str = "a5",
    kernel_kind: str | None = None,
    insert_sync: bool | None = None,
    ast_rewrite: bool = False,
    mode: str = "auto",
    backend: str = "emitc",
    entry: bool = True,
) -> Any:
    """Makes a kernel of a function. The options and their defaults are PTODSL's.

    target       "a2", "a3" or "a5"
    kernel_kind  "cube" or "vector"; left out, it follows from the ops
    insert_sync  whether the compiler orders the core's pipes; it does not if the kernel sets a flag itself
    ast_rewrite  also translate Python's `if`, `and`, `or` and `not` where they meet a run-time value
    mode         "explicit" turns `insert_sync` off by default

    `backend` and `entry` are taken so that PTODSL's kernels port; they change nothing.
    """
    arch = target_named(target).name
    core = kernel_kind and choose(kernel_kind, ("cube", "vector"), "kernel_kind")
    automatic = choose(mode, ("auto", "explicit"), "mode") == "auto"

    def decorate(function: Callable[..., Any]) -> Kernel:
        definition = Definition(function, name if isinstance(name, str) else None, core, bool(ast_rewrite))
        kernel = Kernel([definition], arch, automatic if insert_sync is None else insert_sync)
        functools.update_wrapper(kernel, function, updated=())
        return kernel

    return decorate if name is None or isinstance(name, str) else decorate(name)


def merge_jit_modules(*kernels: Kernel) -> Kernel:
    """Kernels of the same parameters in one module. A cube and a vector kernel are launched together."""
    if not kernels or len({(kernel._arch, kernel._insert_sync) for kernel in kernels}) > 1:
        raise misuse("merge one or more kernels, all with the same target and the same insert_sync")
    members = [member for kernel in kernels for member in kernel._members]
    return Kernel(members, kernels[0]._arch, kernels[0]._insert_sync)


@overload
def func(fn: _Helper, /) -> _Helper: ...
@overload
def func(*, ast_rewrite: bool = ..., returns: object = ...) -> Callable[[_Helper], _Helper]: ...
def func(fn: Any = None, /, *, ast_rewrite: bool = False, returns: object = None) -> Any:
    """Gives a helper's loops the same treatment as a kernel's. It is traced in place, so `returns` changes nothing."""

    def decorate(function: Callable[..., Any]) -> Any:
        return functools.update_wrapper(rewritten(function, ast_rewrite), function)

    return decorate if fn is None else decorate(fn)
