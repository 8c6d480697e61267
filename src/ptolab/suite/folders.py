"""Finds cases, and the files of a build folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptolab.diagnostics import InputError
from ptolab.files import refuse_unreadable
from ptolab.suite.case import CASE_FILE, EXPECTED, INPUTS

_BINARIES = (".o", ".so", ".a", ".pyc")


def _walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in the order of names. It leaves out hidden folders, and follows links unless they lead in a circle."""
    ancestors: dict[Path, frozenset[str]] = {}
    for top, folders, files in os.walk(root, onerror=refuse_unreadable, followlinks=True):
        folder, real = Path(top), os.path.realpath(top)
        above = ancestors.get(folder.parent, frozenset())
        if real in above:
            folders.clear()
            continue
        ancestors[folder] = above | {real}
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        yield folder, folders, sorted(files)


def _case_folders(root: Path) -> Iterator[Path]:
    for folder, folders, files in _walk(root):
        # Expected values with no case file are a case that lost it: that must fail, not vanish.
        if CASE_FILE in files or (EXPECTED in files and not folders):
            folders.clear()
            yield folder


def find_cases(roots: Sequence[str | os.PathLike[str]]) -> dict[str, Path]:
    """The cases by name. A name is the path below the root; among several roots, it starts with the root."""
    found: dict[str, tuple[str, Path]] = {}
    for given in map(Path, roots):
        root = given.parent if given.name == CASE_FILE else given
        folders = list(_case_folders(root))
        if not folders:
            raise InputError(f"{root} holds no cases: a case is a folder with a {CASE_FILE}")
        for folder in folders:
            name = folder if len(roots) > 1 else folder.relative_to(root)
            real = os.path.realpath(folder)
            found.setdefault(real, (name.as_posix() if name.parts else os.path.basename(real), folder))
    named: dict[str, Path] = {}
    for real, (text, folder) in found.items():
        named[real if text in named else text] = folder
    return named


def contents(path: Path) -> Iterator[tuple[str, Path | None]]:
    """What a run may need of a build folder: each relative path, with its file, or with None if it is a folder."""
    for folder, folders, files in _walk(path):
        if folder != path and CASE_FILE in files:
            folders.clear()
            continue
        yield folder.relative_to(path).as_posix(), None
        for name in files:
            of_case = folder == path and name in (CASE_FILE, INPUTS, EXPECTED)
            if not (of_case or name.startswith(".") or name.endswith(_BINARIES)) and os.path.isfile(folder / name):
                yield (folder / name).relative_to(path).as_posix(), folder / name


def pack(path: Path) -> dict[str, bytes | None]:
    """A file or a build folder in memory. The path "." is the thing itself."""
    try:
        if not path.is_dir():
            if not path.is_file():
                raise InputError(f"{path}: there is no such file")
            return {".": path.read_bytes()}
        return {name: file.read_bytes() if file else None for name, file in contents(path)}
    except OSError as error:
        refuse_unreadable(error)


def unpack(packed: dict[str, bytes | None], path: Path) -> None:
    for name, data in packed.items():
        if data is None:
            (path / name).mkdir()
        else:
            (path / name).write_bytes(data)
