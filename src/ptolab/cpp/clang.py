"""Runs the clang of the `ziglang` wheel, within limits, and keeps its output by the content of its input."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ptolab.cpp.header import intrinsics_among, thin_header
from ptolab.cpp.sources import KernelSources
from ptolab.diagnostics import InputError, Location
from ptolab.files import replacing
from ptolab.host import cache_folder
from ptolab.limits import Limits
from ptolab.target import CoreKind, Target

ENTRY_SYMBOL = "__ptolab_entry"  # points to the entry that was asked for
ENTRY_SECTION = "ptolab.entry"  # holds each `__global__` function, if none was asked for

_OPTIONS = (
    # No code is made for this target. It only fixes the sizes of types.
    "-target aarch64-linux-musl -fsigned-char -std=gnu++20 -nostdinc -fno-exceptions -fno-rtti -fno-threadsafe-statics",
    "-S -emit-llvm -O1 -gline-tables-only -gno-key-instructions -fno-discard-value-names",
    "-w -Wno-everything -ferror-limit=0 -fno-caret-diagnostics -fno-color-diagnostics -fno-spell-checking",
    # A template that is never used may hold anything.
    "-fdelayed-template-parsing",
    # The optimizer must not delete code because its behaviour is undefined.
    "-fwrapv -fno-strict-aliasing -fno-finite-loops -fno-delete-null-pointer-checks -fno-strict-return",
    "-ftrivial-auto-var-init=pattern -Xclang -no-enable-noundef-analysis",
    # Everything is inlined, and loops keep the shape that they were written in.
    "-mllvm -inline-threshold=10000000 -mllvm -inline-cold-callsite-threshold=10000000",
    "-fno-builtin -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -fno-jump-tables -ffp-contract=off",
    "-mllvm -rotation-max-header-size=0 -mllvm -disable-lftr -mllvm -indvars-widen-indvars=false",
    "-mllvm -replexitval=never",
    # libc++ takes its configuration from the command line.
    "-D_LIBCPP_HAS_MUSL_LIBC=1 -D_LIBCPP_HAS_THREADS=1 -D_LIBCPP_HAS_MONOTONIC_CLOCK -D_LIBCPP_HAS_LOCALIZATION",
    "-D_LIBCPP_HAS_WIDE_CHARACTERS -D_LIBCPP_PSTL_BACKEND_SERIAL -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE -D_GNU_SOURCE",
)
_SYSTEM_FOLDERS = (
    "libcxx/include",
    "libcxxabi/include",
    "include",
    "libc/include/aarch64-linux-musl",
    "libc/include/generic-musl",
    "libc/include/aarch64-linux-any",
    "libc/include/any-linux-any",
)
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(\d+): (fatal error|error|note): (.*)", re.MULTILINE)
_UNDECLARED = re.compile(r"(?:use of undeclared identifier|no template named) '(\w+)'")
_SHOWN_ERRORS = 5
_CACHE_ENTRIES = 2000


class ClangJob(NamedTuple):
    sources: KernelSources
    target: Target
    kind: CoreKind
    defines: Mapping[str, object]
    entry: str | None  # with None, every `__global__` function is built, and each instance that is launched
    limits: Limits
    epilogue: str = ""  # C++ that follows the kernel's own


def _wheel() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise InputError('C++ needs the clang of the ziglang wheel: pip install "ptolab[cpp]"')
    return Path(spec.origin).parent


def _macros(job: ClangJob) -> dict[str, object]:
    unit, chip = "CUBE" if job.kind == "cube" else "VEC", 310 if job.target.is_a5 else 220
    macros: dict[str, object] = {
        "__CCE__": 1,
        "__CCE_AICORE__": chip,
        "__NPU_ARCH__": 3510 if job.target.is_a5 else 2201,
        "PTO_NPU_ARCH_A5" if job.target.is_a5 else "PTO_NPU_ARCH_A2A3": "",
        f"__DAV_{unit}__": 1,
        f"__DAV_C{chip}_{unit}__": 1,
        "__global__": "inline" if job.entry else f'__attribute__((used, section("{ENTRY_SECTION}")))',
    }
    return macros | ({"__DAV_C310__": 1} if job.target.is_a5 else {}) | dict(job.defines)


def _main_text(job: ClangJob) -> str:
    entry = f'#line 1 "--entry"\nextern "C" {{ auto* {ENTRY_SYMBOL} = &{job.entry}; }}\n' if job.entry else ""
    return f"{job.epilogue}\n{entry}"


def compile_to_llvm(job: ClangJob) -> str:
    """The text of the LLVM module. Raises InputError with clang's errors."""
    wheel, sources = _wheel(), job.sources
    zig = wheel / ("zig.exe" if sys.platform == "win32" else "zig")
    command = [str(zig), "clang", *" ".join(_OPTIONS).split()]
    command += [f"-D{name}={value}" for name, value in _macros(job).items()]
    command += [f"-isystem{wheel / 'lib' / folder}" for folder in _SYSTEM_FOLDERS]
    text = "\n".join([sources.text, _main_text(job), *map(str, job.defines.values())])
    content = command, zig.stat().st_size, thin_header(text, ()), text, list(sources.code), sorted(sources.replaced)
    cached = cache_folder() / "clang" / hashlib.sha256(ascii(content).encode()).hexdigest()
    with suppress(OSError, zlib.error):  # its checksum tells a damaged entry, which is then made again
        return zlib.decompress(cached.read_bytes()).decode()
    output = _compile(job, command, text)
    if sources.is_complete:
        _keep(cached, output)
    return output


def _keep(path: Path, output: str) -> None:
    """A cache that cannot be written only costs time. When it is full, the older half goes."""
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        entries = list(os.scandir(path.parent))
        if len(entries) >= _CACHE_ENTRIES:
            for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: _CACHE_ENTRIES // 2]:
                os.unlink(entry)
        with replacing(path) as file:
            file.write(zlib.compress(output.encode(), 1))


def _compile(job: ClangJob, command: Sequence[str], text: str) -> str:
    """A raw intrinsic shows as an undeclared name. It is then declared as not modelled, and clang runs again.

    clang says nothing of an unknown function whose argument is unknown too. So undeclared constants are declared as
    well, but they are errors after all if no intrinsic turns up.
    """
    with tempfile.TemporaryDirectory(prefix="ptolab-") as scratch:
        folder, unmodelled, errors = Path(scratch), set[str](), list[str]()
        arguments = [*command, *_write_inputs(job, folder)]
        while True:
            (folder / "thin.hpp").write_text(thin_header(text, unmodelled), encoding="utf-8")
            done = _run_limited(arguments, job)
            errors.append(done.stderr)
            undeclared = set(_UNDECLARED.findall(done.stderr)) - unmodelled
            found = intrinsics_among(undeclared, text) | set(filter(str.isupper, undeclared))
            if not found:
                break
            unmodelled |= found
    if unmodelled and not intrinsics_among(unmodelled, text):
        raise _failure(errors[0], job)
    if done.returncode:
        raise _failure(done.stderr, job)
    return done.stdout


def _write_inputs(job: ClangJob, folder: Path) -> list[str]:
    sources = job.sources
    arguments = [f"-I{path}" for path in (folder / "replaced", *sources.include)]
    for name, text in sources.replaced.items():
        (folder / "replaced" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "replaced" / name).write_text(text, encoding="utf-8")
    for number, (path, text) in enumerate(sources.rewritten(keep_instances=not job.entry).items()):
        (folder / f"{number}.hpp").write_text(text, encoding="utf-8")
        arguments += ["-Xclang", "-remap-file", "-Xclang", f"{path};{folder / f'{number}.hpp'}"]
    (folder / "main.cpp").write_text(_main_text(job), encoding="utf-8")
    included = ["-include", str(folder / "thin.hpp"), "-include", sources.main]
    return [*arguments, *included, str(folder / "main.cpp"), "-o", "-"]


def _run_limited(arguments: Sequence[str], job: ClangJob) -> subprocess.CompletedProcess[str]:
    pipe, limits = subprocess.PIPE, job.limits
    with subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
    ) as clang:
        try:
            if sys.platform == "linux":
                import resource

                with suppress(ProcessLookupError, PermissionError):  # it has ended, or already has a lower limit
                    resource.prlimit(clang.pid, resource.RLIMIT_DATA, (limits.clang_bytes, limits.clang_bytes))
            output, errors = clang.communicate(timeout=limits.clang_seconds)
        except subprocess.TimeoutExpired:
            name = job.sources.files[job.sources.main].name
            raise InputError(f"{name}: clang took longer than the limit of {limits.clang_seconds} seconds") from None
        finally:
            clang.kill()
    return subprocess.CompletedProcess(arguments, clang.returncode, output, errors)


def _failure(stderr: str, job: ClangJob) -> InputError:
    """An error inside a header is shown at the line of the kernel that led to it."""
    sources, errors = job.sources, list[tuple[str, Location | None]]()
    for file, line, column, severity, message in _DIAGNOSTIC.findall(stderr):
        source = sources.files.get(os.path.realpath(file))
        location = None
        if source and int(line) <= len(source.lines):
            location = Location(source.name, int(line), int(column), text=source.lines[int(line) - 1])
        if severity != "note":
            errors.append((f"the entry {job.entry}: {message}" if file == "--entry" else message, location))
        elif errors and errors[-1][1] is None:
            errors[-1] = errors[-1][0], location
    name = sources.files[sources.main].name
    if not errors:
        if re.search("out of memory|bad_alloc|Allocation failed", stderr):
            return InputError(f"{name}: clang needed more than the limit of {job.limits.clang_bytes} bytes")
        return InputError(f"{name}: clang failed: {stderr.strip()[:1000] or 'it gave no reason'}")
    (message, location), *others = list(dict.fromkeys(errors))
    lines = [message if location else f"{name}: {message}"]
    lines += [f"{at or name}: {text}" for text, at in others[: _SHOWN_ERRORS - 1]]
    if len(others) >= _SHOWN_ERRORS:
        lines.append(f"and {len(others) - _SHOWN_ERRORS + 1} more errors")
    return InputError("\n".join(lines), location)
