"""How long `check` takes on kernels with no arguments given, and how much it reaches and proves.

    python benchmarks/search.py [FOLDER] [--every N] [--inserted] [--findings]

FOLDER holds `.pto` files that leave their sync to ptoas. With `--inserted`, ptolab first writes their sync into them,
so that the proofs have to follow flags and barriers. Times are CPU seconds, from loading a file to its report.
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

import ptolab


def check(path, is_inserted):
    if is_inserted:
        level = 3 if "alloc_tile addr" in path.read_text() else 2
        text = ptolab.load(path).compile(level=level, insert_sync=True, emit="ir")
    start = time.process_time()
    report = ptolab.load(text if is_inserted else path).check(insert_sync=not is_inserted, output=lambda line: None)
    return report, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parents[1] / "examples")
    parser.add_argument("--every", type=int, default=1, help="only every N-th file")
    parser.add_argument("--inserted", action="store_true", help="check them with their sync written out")
    parser.add_argument("--findings", action="store_true", help="list each kernel that is not clean")
    args = parser.parse_args()
    paths = sorted(args.folder.rglob("*.pto"))[:: args.every]

    seconds, explorations, verdicts = [], [], Counter()
    for path in paths:
        report, spent = check(path, args.inserted)
        seconds.append(spent)
        explorations += filter(None, [report.exploration])
        verdicts[report.verdict] += 1
        if args.findings and report.verdict != "clean":
            first = report.findings[0]
            condition = first.witness.condition if first.witness else ""
            print(f"{path.name}: {first.heading}[{first.code}] {first.message} {condition}", flush=True)

    def share(count, whole=None):
        return f"{count} ({count / (whole or len(paths)):.1%})"

    ops = sum(each.ops for each in explorations)
    print(f"{len(paths)} kernels: " + ", ".join(f"{verdict} {share(n)}" for verdict, n in verdicts.most_common()))
    print(f"seconds: median {statistics.median(seconds):.2f}, longest {max(seconds):.1f}, in all {sum(seconds):.0f}")
    print(f"runs: median {statistics.median(each.runs for each in explorations):.0f}")
    print(f"ops reached or proved dead: {share(sum(each.reached + each.dead for each in explorations), ops)}")
    print(f"proved within cores: {share(sum('within cores' in each.proved for each in explorations))}")
    print(f"proved between cores too: {share(sum(each.is_proved for each in explorations))}")


if __name__ == "__main__":
    main()
