"""`ptolab stand-in`"""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from ptolab.cli.output import print_json
from ptolab.diagnostics import InputError
from ptolab.files import replacing

_HEADER = b"#!/bin/sh\n# Written by `ptolab stand-in`.\n"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="the folder to put it in, which is created if it is missing"
    )


def execute(args: argparse.Namespace) -> int:
    folder = args.folder.absolute()
    program = folder / "ptoas"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if program.is_symlink() or (program.exists() and not _is_stand_in(program)):
            raise InputError(f"{program} exists already and is not a stand-in; name another folder")
        with replacing(program) as file:  # -P keeps a folder called ptolab, where a build runs, from being imported
            file.write(_HEADER + f'exec {shlex.quote(sys.executable)} -P -m ptolab compile "$@"\n'.encode())
        program.chmod(0o755)
    except OSError as error:
        raise InputError(f"cannot write {program}: {error.strerror}") from None
    if args.json:
        print_json({"program": str(program), "PTOAS_ROOT": str(folder)})
    else:
        print(f'export PTOAS_ROOT={shlex.quote(str(folder))} PATH={shlex.quote(str(folder))}:"$PATH"')
    return 0


def _is_stand_in(program: Path) -> bool:
    with program.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER
