"""What the name of a source on the command line stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptolab.diagnostics import InputError, Source
from ptolab.files import refuse_unreadable

_USES_DSL = re.compile(r"^\s*(from ptolab(\.pto)? import |import ptolab\.pto\b)(?s:.*)^(@|\w+ = )[\w.]*jit\b", re.M)


def python_kernel(source: str) -> tuple[Path, str] | None:
    """The file and the kernel of `k.py::kernel`. For `k.py` the kernel's name is empty."""
    file, _, name = source.partition("::")
    return (Path(file), name) if file.endswith(".py") and not os.path.isdir(source) else None


def defines_of(texts: Sequence[str]) -> dict[str, str]:
    parts = (text.partition("=") for text in texts)
    return {name: value if equals else "1" for name, equals, value in parts}


def programs_in(source: str) -> list[str]:
    """Each kernel of a Python file, and whatever there is to check in a folder. Anything else stands for itself."""
    if os.path.isdir(source):
        if found := list(_search(Path(source))):
            return found
        raise InputError(f"{source} is not a PyPTO build folder, and there is no kernel in it")
    python = python_kernel(source)
    if python is None or python[1]:
        return [source]
    from ptolab.dsl.files import kernel_names

    names = kernel_names(python[0])
    return [f"{source}::{name}" for name in names] if len(names) > 1 else [source]


def _search(folder: Path) -> Iterator[str]:
    from ptolab.runtime.pypto.folder import is_build_folder

    for root, folders, files in os.walk(folder, onerror=refuse_unreadable):
        if is_build_folder(Path(root)):
            folders.clear()
            yield root
        elif "pyvenv.cfg" in files:
            folders.clear()
        else:
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (str(path) for name in sorted(files) if _is_kernel(path := Path(root, name)))


def _is_kernel(path: Path) -> bool:
    """No Python file is run unless its text shows a kernel."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix == ".py":
        return bool(_USES_DSL.search(Source.read(path).text))
    if path.suffix in (".cpp", ".cc", ".cxx", ".cce"):
        return "__global__" in Source.read(path).text
    return path.suffix == ".pto"
