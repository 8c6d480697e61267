"""Reads the protocols that a user's Python file defines."""

import runpy
import sys
from pathlib import Path

from ptolab.diagnostics import InputError
from ptolab.protocols.language import Protocol
from ptolab.protocols.ops import CodePosition, located


def read_protocols(path: Path) -> dict[str, Protocol]:
    """Run the file, and collect every `Protocol` that is a global or stands in a global list, tuple or dict."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    protocols: dict[str, Protocol] = {}
    for value in _run(path).values():
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for item in items:
            if isinstance(item, Protocol) and protocols.setdefault(item.name, item) is not item:
                raise InputError(f"{path}: two protocols are named {item.name}")
    if not protocols:
        raise InputError(f"{path}: the file defines no ptolab.protocols.Protocol at its top level")
    return protocols


def _run(path: Path) -> dict[str, object]:
    folder = str(path.parent)
    sys.path.insert(0, folder)  # as `python FILE` does, so that the file can import its neighbours
    try:
        return runpy.run_path(str(path), run_name="__protocol__")
    except SyntaxError as error:
        site = CodePosition(error.filename or str(path), error.lineno or 1, error.offset or 1)
        raise InputError(f"SyntaxError: {error.msg}", site.location()) from None
    except (Exception, SystemExit) as error:
        raise located(error, CodePosition(str(path), 1, 1)) from None
    finally:
        sys.path.remove(folder)
