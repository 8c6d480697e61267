"""Check a shared-memory protocol under memory models."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ptolab.cli.output import exit_status, print_json
from ptolab.diagnostics import InputError
from ptolab.protocols.builtin import BUILTIN, DEFAULT_CORES, PLATFORMS, builtin
from ptolab.protocols.explorer import DEFAULT_LIMIT
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import MODELS
from ptolab.protocols.render import as_json, as_text
from ptolab.protocols.source import read_protocols
from ptolab.protocols.survey import select, survey


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("protocol", metavar="PROTOCOL", help=f"a built-in one ({', '.join(BUILTIN)}), or a .py file")
    parser.add_argument("versions", metavar="VERSION", nargs="*", default=[], help="versions to check (default: all)")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        choices=[model.name for model in MODELS],
        help="the memory model; may be repeated (default: all, and then a failure under `lazy` is only a warning)",
    )
    parser.add_argument("--cores", type=int, help=f"AICores in a built-in protocol (default: {DEFAULT_CORES})")
    parser.add_argument(
        "--platform",
        choices=PLATFORMS,
        help="for a built-in protocol: `sim` (the default) makes each core a host thread; `silicon` gives it a cache",
    )
    parser.add_argument(
        "--explain",
        action=argparse.BooleanOptionalAction,
        help="show failing traces, repairs and needless barriers (default: on for a file or a single version)",
    )
    parser.add_argument(
        "--limit",
        type=int,
        default=DEFAULT_LIMIT,
        metavar="STATES",
        help="the most states that one search may visit (default: %(default)s)",
    )


def execute(args: argparse.Namespace) -> int:
    is_file = args.protocol.endswith(".py")
    with redirect_stdout(sys.stderr):  # what the user's file prints must not end up in the JSON
        title, protocols = _from_file(args) if is_file else _from_name(args)
        chosen = select(protocols, args.versions)
        explain = is_file or len(chosen) == 1 if args.explain is None else args.explain
        found = survey(title, chosen, args.model, args.limit, explain)
    if args.json:
        print_json(as_json(found))
    else:
        print(as_text(found))
    return exit_status(found.verdict, args.warnings_as_errors)


def _from_file(args: argparse.Namespace) -> tuple[str, dict[str, Protocol]]:
    if args.cores is not None or args.platform is not None:
        raise InputError("--cores and --platform apply only to built-in protocols")
    return args.protocol, read_protocols(Path(args.protocol))


def _from_name(args: argparse.Namespace) -> tuple[str, dict[str, Protocol]]:
    cores = DEFAULT_CORES if args.cores is None else args.cores
    platform = args.platform or PLATFORMS[0]
    title = f"{args.protocol}: one AICPU and {cores} {'core' if cores == 1 else 'cores'}, platform {platform}"
    return title, builtin(args.protocol, cores, platform)
