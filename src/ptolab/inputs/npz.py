"""Reads and writes arrays, in `.npz` files and in folders of `.npy` files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

import numpy as np

from ptolab.diagnostics import InputError
from ptolab.files import new_folder, replacing
from ptolab.inputs.arguments import numpy_lacks
from ptolab.limits import Limits
from ptolab.numerics.plan import Array


def read_arrays(path: str | os.PathLike[str], limits: Limits = Limits()) -> dict[str, Array]:
    """Pickled data is refused, never run."""
    if os.path.isdir(path):
        return _read_folder(Path(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: arrays cannot be read from a pipe or a device; save them to a file")
    with (
        _reading(path, "an .npz file of plain arrays"),
        open(path, "rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        assert archive.zip
        if sum(member.file_size for member in archive.zip.infolist()) > limits.allocation:
            raise InputError(f"{path}: it unpacks to more than the limit of {limits.allocation} bytes")
        arrays = {name: archive[name] for name in archive.files}
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise InputError(f"{path}: {name} is not an array; save the arrays with np.savez")
    return {name: _plain(array) for name, array in arrays.items()}


def _read_folder(folder: Path) -> dict[str, Array]:
    """The files are mapped, so only what is used is read."""
    arrays = {}
    for file in sorted(folder.glob("[!.]*.npy")):  # macOS leaves a hidden file beside each one that it copies
        with _reading(file, "an .npy file of a plain array"):
            arrays[unquote(file.stem)] = _plain(np.lib.format.open_memmap(file, "c"))
    return arrays


@contextmanager
def _reading(path: str | os.PathLike[str], wanted: str) -> Iterator[None]:
    try:
        with np.errstate(all="raise"):
            yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise InputError(f"{path}: it does not fit in this machine's free memory ({error})") from None
    except Exception as error:  # on damaged data, NumPy's parser and each decompressor raise errors of their own
        raise InputError(f"{path}: not {wanted} ({error})") from None


def _plain(array: Array) -> Array:
    """A file has no place to update, so any storage order and byte order will do. NumPy saves bfloat16 as raw bytes."""
    if array.dtype.kind == "V" and array.itemsize in (1, 2):
        array = array.view(f"u{array.itemsize}")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    """An element type that NumPy lacks is saved as its bits."""
    import zipfile

    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


def write_folder(folder: Path, arrays: Mapping[str, Array]) -> None:
    """Each array goes in NAME.npy. The folder must be new or empty, so that it never mixes two runs."""
    with new_folder(folder) as draft:
        for name, array in arrays.items():
            with (draft / f"{_file_stem(name)}.npy").open("wb") as file:
                _write_array(file, array)


def _file_stem(name: str) -> str:
    return re.sub(r"^\.", "%2E", quote(name, safe=" "))


def _write_array(file: IO[bytes], array: Array) -> None:
    np.lib.format.write_array(file, array.view(f"u{array.itemsize}") if numpy_lacks(array.dtype) else array)
