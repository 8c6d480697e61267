"""The options that `ptolab exec` and `pytest --ptolab` share, and what they do at each launch."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ptolab.cli import debugging, launch, viewing
from ptolab.cli.run import named_arrays
from ptolab.diagnostics import InputError
from ptolab.driver.options import ENGINE_NAMES, Options
from ptolab.inputs.compare import Tolerance, goldens_of
from ptolab.inputs.npz import read_arrays, write_folder
from ptolab.limits import Limits
from ptolab.report import Report
from ptolab.scripts.ledger import Ledger
from ptolab.scripts.session import ScriptLaunch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--baseline", type=Path, metavar="FILE", help="count only findings that are not in FILE; a new FILE is recorded"
    )
    add("--update-baseline", action="store_true", help="accept this run's findings, and add them to the baseline")
    add("--no-check", action="store_true", help="skip the hazard analysis")
    add("--expect", type=Path, metavar="E.npz", help="compare with these arrays, or with a folder that --dump wrote")
    add("--dump", type=Path, metavar="DIR", help="save the outputs and the intermediate tensors, by name")
    add("--engine", choices=ENGINE_NAMES, default="fast", help="the reference engine is slow, but takes no short cuts")
    add("--strict", action="store_true", help="follow the vendor's manual where ptoas assumes more")
    add("--notes", action="store_true", help="also list sync that ordered nothing")
    add("--seed", type=int, default=0, metavar="N", help="picks a schedule")
    add("--limit", action="append", default=[], metavar="NAME=N", help=f"change a limit: {', '.join(Limits._fields)}")
    debugging.configure(parser)
    viewing.configure(parser)


def ledger_of(args: argparse.Namespace) -> Ledger:
    if args.update_baseline and not args.baseline:
        raise InputError("--update-baseline needs --baseline FILE")
    return Ledger(args.baseline and args.baseline.absolute(), args.update_baseline)


class LaunchOptions:
    """The first launch has the files that the options name. The second has `NAME.2.SUFFIX`, and so on."""

    def __init__(self, args: argparse.Namespace, take: Callable[[Report], None], worker: str = "") -> None:
        """`worker` goes into those names too, if several processes share the options."""
        self._args = args
        self._take = take
        self._worker = worker
        self._folder = Path.cwd()  # a script may leave it
        self._watched = False
        self._limits = launch.limits_of(args)
        plain = {"check": not args.no_check, "strict": args.strict, "engine": args.engine, "seed": args.seed}
        self._options = debugging.applied(args, Options.of(plain))._replace(  # type: ignore[arg-type]
            notes=args.notes, record=viewing.wanted(args), limits=self._limits, intermediates=bool(args.dump)
        )
        if args.expect and not args.expect.exists():
            raise InputError(f"{args.expect}: No such file or directory")

    def _file(self, given: str | Path, launch: ScriptLaunch) -> Path:
        path = self._folder / given
        marks = [self._worker] if self._worker else []
        if launch.number > 1:
            marks.append(str(launch.number))
        return path.with_name(".".join([path.stem, *marks]) + path.suffix)

    def options(self, launch: ScriptLaunch) -> Options:
        args, options = self._args, self._options
        if args.expect and (path := self._file(args.expect, launch)).exists():
            goldens = goldens_of(read_arrays(path, self._limits), Tolerance(args.rtol, args.atol), str(path))
            options = options._replace(expect=goldens)
        if options.watch:
            with suppress(InputError):  # the line may belong to another launch
                options.watch.require_ops(launch.program.modules())
                self._watched = True
                return options
        return options._replace(watch=None)

    def finished(self, launch: ScriptLaunch, report: Report) -> None:
        args = self._args
        self._take(report)
        if args.dump:
            arrays = named_arrays(launch.program.parameters(self._options), launch.arguments)
            written = {parameter.name: array for parameter, array in arrays.items() if parameter.name in report.written}
            write_folder(self._file(args.dump, launch), report.intermediates | written)
            print(f"wrote {self._file(args.dump, launch)}", file=sys.stderr)
        files = {name: str(self._file(path, launch)) for name in ("trace", "report") if (path := getattr(args, name))}
        viewing.show(report, argparse.Namespace(**vars(args) | files | {"source": launch.name, "json": False}))

    def remarks(self) -> list[str]:
        """For the end of the run."""
        if self._args.watch and not self._watched:
            return [f"--watch showed nothing: no launch has an op at each of {', '.join(self._args.watch)}"]
        return []
