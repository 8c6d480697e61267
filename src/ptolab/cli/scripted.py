"""The options that `ptolab exec` and `pytest --ptolab` share, and what they do at each launch."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ptolab.cli import debugging, launch, viewing
from ptolab.diagnostics import InputError
from ptolab.driver.options import Keywords, Options
from ptolab.findings import Finding
from ptolab.inputs.compare import Tolerance, compares_anything, goldens_of
from ptolab.inputs.npz import read_arrays
from ptolab.report import Report
from ptolab.scripts.ledger import Ledger
from ptolab.scripts.session import ScriptLaunch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="fail only on findings that are not in FILE; if FILE does not exist, record this run's findings in it",
    )
    add("--update-baseline", action="store_true", help="accept this run's findings, and add them to the baseline")
    debugging.configure_results(parser)
    debugging.configure(parser)
    launch.configure_machine(parser)
    viewing.configure(parser)


def ledger_of(args: argparse.Namespace) -> Ledger:
    if args.update_baseline and not args.baseline:
        raise InputError("--update-baseline needs --baseline FILE")
    return Ledger(args.baseline and args.baseline.absolute(), args.update_baseline)


class LaunchOptions:
    """The first launch has the files that the options name. The second has `NAME.2.SUFFIX`, and so on."""

    def __init__(self, args: argparse.Namespace, ledger: Ledger, take: Callable[[Report], None]) -> None:
        self._args = args
        self._ledger = ledger
        self._take = take
        self.worker = ""  # goes into those names too, if several processes share the options
        self._folder = Path.cwd()  # a script may leave it
        self._watched = False
        self._limits = launch.limits_of(args)
        self._launches = self._compared = 0
        keywords = Keywords(check=not args.no_check, strict=args.strict, engine=args.engine, seed=args.seed)
        keywords |= Keywords(notes=args.notes, record=viewing.wanted(args), intermediates=bool(args.dump))
        self._options = debugging.applied(args, Options.of(keywords)._replace(limits=self._limits))
        if args.expect and not Path(args.expect).exists():
            raise InputError(f"{args.expect}: No such file or directory")

    def _file(self, given: str | Path, launched: ScriptLaunch) -> Path:
        path = self._folder / given
        marks = [self.worker] if self.worker else []
        if launched.number > 1:
            marks.append(str(launched.number))
        return path.with_name(".".join([path.stem, *marks]) + path.suffix)

    def options(self, launched: ScriptLaunch) -> Options:
        args, options = self._args, self._options
        self._launches += 1
        if args.expect and (path := self._file(args.expect, launched)).exists():
            goldens = goldens_of(read_arrays(path, self._limits), Tolerance(args.rtol, args.atol), str(path))
            options = options._replace(expect=goldens)
            self._compared += compares_anything(goldens)
        if options.watch:
            with suppress(InputError):  # the line may belong to another launch
                options.watch.require_ops(launched.program.modules())
                self._watched = True
                return options
        return options._replace(watch=None)

    def accepts(self, finding: Finding) -> bool:
        return self._ledger.accepts(finding)

    def finished(self, launched: ScriptLaunch, report: Report) -> None:
        args = self._args
        self._take(report)
        if args.dump:
            arrays = debugging.named_arrays(launched.program.parameters(self._options), launched.arguments)
            debugging.dump(self._file(args.dump, launched), report, arrays)
            print(f"wrote {self._file(args.dump, launched)}", file=sys.stderr)
        files = {name: str(self._file(path, launched)) for name in ("trace", "report") if (path := getattr(args, name))}
        viewing.show(report, argparse.Namespace(**vars(args) | files | {"source": launched.name, "json": False}))

    def remarks(self) -> list[str]:
        """For the end of the run."""
        args, remarks = self._args, []
        if args.watch and not self._watched:
            remarks.append(f"--watch showed nothing: no launch has an op at each of {', '.join(args.watch)}")
        if args.expect:
            remarks.append(f"--expect had values for {self._compared} of the {self._launches} launches")
        return remarks
