"""The kernels of a Python file, as a command line names them: `k.py` or `k.py::kernel`."""

from __future__ import annotations

import ast
import io
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ptolab.diagnostics import InputError, Source
from ptolab.dsl.kernel import ON_LAUNCH, Kernel, KernelCall, TracedProgram
from ptolab.dsl.places import Places
from ptolab.dsl.scalars import DTYPES

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_IMPORTED = "__ptolab_kernels__"
_IMPORT = re.compile(r"^(?:from|import) +(\w+)", re.MULTILINE)
_OTHER_FRAMEWORKS = {"pypto", "ptodsl", "simpler_setup"}


class Given(NamedTuple):
    """What a command line says about a kernel."""

    examples: Mapping[str, Any]  # arrays and numbers that give their parameters a type, by name or as argN
    constants: Mapping[str, str]  # as Python spells them
    arch: str | None
    insert_sync: bool | None


class FileProgram(TracedProgram):
    """A traced kernel, with the arguments and options that its file has for it."""

    has_path = True

    def __init__(self, traced: TracedProgram, path: str, arguments: list[Any], options: Mapping[str, Any]) -> None:
        super().__init__(traced.module, traced.target)
        self._path = path
        self.arguments = arguments  # None where the file has none
        self.options = options

    @property
    def path(self) -> str:
        return self._path


class _Launched(BaseException):
    """Stops a script at a launch. It passes through the script's `except Exception`."""

    def __init__(self, call: KernelCall) -> None:
        self.call = call


def kernel_names(path: Path) -> list[str]:
    """The kernels that the file defines, but not those that are only part of another."""
    source = Source.read(path)
    with _running(source):
        return list(_entries(_imported(source), source))


def load_kernel(source: Source, name: str, given: Given) -> FileProgram:
    """`name` may be empty if there is only one kernel. What `given` lacks comes from the script's own launch of it."""
    with _running(source):
        kernels = _imported(source)
        entries = _entries(kernels, source)
        if name not in kernels and (name or len(entries) > 1):
            problem = f"has no kernel '{name}'" if name else "has several kernels"
            raise InputError(f"{source.name} {problem}; write {source.name}::NAME with one of {', '.join(entries)}")
        name = name or next(iter(entries))
        kernel, options = kernels[name], dict[str, Any]()
        named = _by_name(kernel, given)
        if lacking := kernel.lacking(named):
            kernel, arguments, options = _first_launch(source, kernel, lacking[0])
            named = arguments | named
        chosen = {"arch": given.arch, "insert_sync": given.insert_sync}
        settings = {key: options.get(key) if value is None else value for key, value in chosen.items()}
        program, arguments, _ = kernel.prepare((), named | {k: v for k, v in settings.items() if v is not None}, True)
    return FileProgram(program, f"{source.name}::{name}", [*arguments.values()], options)


def _by_name(kernel: Kernel, given: Given) -> dict[str, Any]:
    constants = kernel.constants
    if unknown := given.constants.keys() - set(constants):
        raise InputError(f"-D {min(unknown)}: the constants of {kernel.name} are {', '.join(constants) or 'none'}")
    if misplaced := given.examples.keys() & set(constants):
        raise InputError(f"`{min(misplaced)}` is a constant of {kernel.name}; give it as -D {min(misplaced)}=VALUE")
    positions = {f"arg{position}": name for position, name in enumerate(kernel.parameters)}
    names = positions | {name: name for name in kernel.parameters}
    examples = {names[key]: example for key, example in given.examples.items() if key in names}
    untyped = kernel.lacking({}, defaults=False)
    return {name: example for name, example in examples.items() if name in untyped} | {
        name: _constant(text) for name, text in given.constants.items()
    }


def _constant(text: str) -> object:
    """A Python literal, the name of an element type, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return {dtype.__name__: dtype for dtype in DTYPES.values()}.get(text.removeprefix("pto."), text)


def _entries(kernels: Mapping[str, Kernel], source: Source) -> dict[str, Kernel]:
    file = os.path.abspath(source.name)
    own = {name: kernel for name, kernel in kernels.items() if any(code.co_filename == file for code in kernel.codes)}
    entries = {name: k for name, k in own.items() if not any(other.includes(k, name) for other in own.values())}
    if not kernels:
        raise InputError(f"{source.name} has no @pto.jit kernel of ptolab's at its top level; for a script, use exec")
    return entries or dict(kernels)


def _imported(source: Source) -> dict[str, Kernel]:
    imports = set(_IMPORT.findall(source.text))
    if (frameworks := imports & _OTHER_FRAMEWORKS) and "ptolab" not in imports:
        raise InputError(f"{source.name} is a {min(frameworks)} script; check it with `ptolab exec {source.name}`")
    names = _execute(source, _IMPORTED, lambda call: None)
    return {name: item for name, item in names.items() if isinstance(item, Kernel)}


def _first_launch(source: Source, wanted: Kernel, parameter: str) -> KernelCall:
    def stop(call: KernelCall) -> None:
        if set(wanted.codes) <= set(call.kernel.codes):
            raise _Launched(call)

    try:
        _execute(source, "__main__", stop)
    except _Launched as launched:
        return launched.call
    if parameter in wanted.constants:
        remedy = f"a value for the constant `{parameter}`; give it a default, or pass -D {parameter}=VALUE"
    else:
        remedy = f"a type for `{parameter}`; annotate it, or give an example with --inputs or --arg"
    raise wanted.error(f"the script does not launch {wanted.name}, which needs {remedy}")


def _execute(source: Source, name: str, on_launch: Callable[[KernelCall], None]) -> dict[str, Any]:
    token = ON_LAUNCH.set(on_launch)
    module, before = ModuleType(name), sys.modules.get(name)
    module.__file__ = os.path.abspath(source.name)
    sys.modules[name] = module
    try:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):  # it may print verdicts of its own launches
            exec(compile(source.text, module.__file__, "exec", dont_inherit=True), vars(module))
    except SystemExit as exit:
        if exit.code:
            raise InputError(f"{source.name} exited with {exit.code!r} before its kernel could be read") from None
    finally:
        ON_LAUNCH.reset(token)
        del sys.modules[name]
        if before:
            sys.modules[name] = before
    return vars(module)


@contextmanager
def _running(source: Source) -> Iterator[None]:
    """Sets things up as `python k.py` would, and leaves no module behind that another folder may have its own of."""
    file = os.path.abspath(source.name)
    folder = Path(file).resolve().parent
    argv, path, modules = sys.argv, sys.path[:], set(sys.modules)
    sys.argv, sys.path[:0] = [source.name], [str(folder)]
    linecache.cache[file] = len(source.text), None, [f"{line}\n" for line in source.lines], file  # it may be a draft
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except Exception as error:
        raise _located(error) from None
    finally:
        sys.argv, sys.path[:] = argv, path
        linecache.cache.pop(file, None)
        for name in sys.modules.keys() - modules:
            top = folder / name.partition(".")[0]
            origin = str(getattr(sys.modules[name], "__file__", ""))
            if origin.startswith((f"{top}.py", f"{top}{os.sep}")) and not origin.startswith(_PACKAGE):
                del sys.modules[name]


def _located(error: Exception) -> Exception:
    """At the innermost line of the user's. An error with no such line is not the user's, and stays as it is."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = Places().line(error.filename, error.lineno, max((error.offset or 1) - 1, 0))
        return InputError(f"{kind}: {error.msg}", place.location)
    frames = traceback.extract_tb(error.__traceback__)
    libraries = _PACKAGE, sys.base_prefix + os.sep + "lib", sys.prefix + os.sep + "lib", "<"
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    if not own:
        return error
    return InputError(
        f"{kind}: {error}", Places().line(own[-1].filename, own[-1].lineno or 1, own[-1].colno or 0).location
    )
