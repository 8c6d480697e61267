"""Writes a file or a folder whole or not at all, and never over an input."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

from ptolab.diagnostics import InputError

WRITE_FAILURES = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT)  # a reader has gone, or there is no room
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".cce", ".hpp", ".h")
_INPUT_SUFFIXES = (".pto", ".py", ".json", ".npz", *CPP_SUFFIXES)  # of what the folder of a build or a case holds


def refuse_overwriting(outputs: Iterable[tuple[Path, str]], inputs: Iterable[Path]) -> None:
    """Raises InputError if an output would replace an input, under whatever name, or another output.

    Each output comes with the suffix that is usual for it. Inside an input folder, a file with that suffix is taken for
    the result of an earlier run.
    """
    inputs = [path for path in inputs if os.path.exists(path)]
    files = {_identity(path) for path in inputs if os.path.isfile(path)}
    folders = [path.resolve() for path in inputs if os.path.isdir(path)]
    written: set[Path] = set()
    for output, suffix in outputs:
        if os.path.exists(output) and not os.path.isfile(output):  # such as /dev/stdout
            continue
        real = Path(os.path.realpath(output))
        if real in written:
            raise InputError(f"two results would be written to {output}")
        written.add(real)
        if os.path.isfile(output):
            in_folder = real.suffix in _INPUT_SUFFIXES and real.suffix != suffix
            if _identity(output) in files or (in_folder and any(map(real.is_relative_to, folders))):
                raise InputError(f"{output} is an input, and would be overwritten; write the result somewhere else")


def refuse_unreadable(error: OSError) -> NoReturn:
    """For `os.walk`, which would otherwise pass over the folder in silence."""
    raise InputError(f"{error.filename}: {error.strerror}")


def shown_path(file: str) -> str:
    """As a message names it: from the working directory, if it lies below that."""
    return file.removeprefix(os.getcwd() + os.sep)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The file takes the place of `path` only if the block ends without an exception. It keeps an old file's mode."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # such as /dev/stdout, which cannot be replaced
            with target.open("wb") as file:
                yield file
            return
        target = target.resolve()
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def new_folder(folder: Path, last: str = "") -> Iterator[Path]:
    """A hidden folder that takes the place of `folder` only if the block ends without an exception.

    An empty folder is kept and filled, as it may be the working directory. The file called `last` then comes last.
    """
    import shutil

    try:
        target = Path(os.path.realpath(folder))
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{folder} exists already; name a new or empty folder")
        draft = target.with_name(f".draft-{os.urandom(4).hex()}")
        draft.mkdir(parents=True)
        try:
            yield draft
            if target.exists():
                for file in sorted(draft.iterdir(), key=lambda file: file.name == last):
                    shutil.move(file, target)
            else:
                draft.rename(target)
        except InputError as error:
            raise InputError(str(error).replace(str(draft), str(folder))) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
