"""The options that show what a run did."""

from __future__ import annotations

import argparse
import sys

from ptolab.files import replacing
from ptolab.report.report import TRACE_OPS, Report


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("estimated times").add_argument
    add("--profile", action="store_true", help="print where the time goes, and what limits the speed of each kernel")
    add("--trace", metavar="OUT.json", help="write the timeline as a trace that opens in Perfetto")
    add(
        "--trace-ops",
        type=int,
        default=TRACE_OPS,
        metavar="N",
        help="the most ops that the trace shows (default: %(default)s)",
    )
    add("--report", metavar="OUT.html", help="write an HTML page with the findings and the timeline")


def wanted(args: argparse.Namespace) -> bool:
    return "profile" in args and bool(args.profile or args.trace or args.report)


def show(report: Report, args: argparse.Namespace) -> dict[str, object]:
    """Writes the files that were asked for, and gives what `--json` adds to the report."""
    if not wanted(args):
        return {}
    from ptolab.report import profile

    if args.trace:
        with replacing(args.trace) as file:
            omitted = report.write_trace(file, args.trace_ops)
        print(f"wrote {args.trace}, which opens in Perfetto", file=sys.stderr)
        if omitted:
            print(f"{omitted:,} blocks are shown without their ops; --trace-ops makes room", file=sys.stderr)
    if args.report:
        with replacing(args.report) as file:
            file.write(report.to_html(args.source if "source" in args else args.sources[0]).encode())
        print(f"wrote {args.report}", file=sys.stderr)
    if args.profile and not args.json:
        print(report.profile())
    return {"estimate": profile.to_json(report.timeline(), tables=args.profile)} if args.json else {}
