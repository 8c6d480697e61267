"""Words for what `check` assumed, proved and left open."""

from __future__ import annotations

from collections.abc import Iterable

from ptolab.findings.search import (
    AssumptionBroken,
    Exploration,
    NeedsValues,
    OpsUnreached,
    Precondition,
    SearchCutShort,
)
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, plural

_RULES = {
    "natural": "{inputs} {be} at least 0, and not so large that 32-bit arithmetic overflows",
    "in-view": "{inputs} {keep} the accesses to {subject} within bounds",
    "distinct": "{inputs} {keep} the accesses to {subject} from overlapping",
    "in-range": "{inputs} {keep} the operands of {subject} in range",
    "own-ring": "each block is given a part of {subject} to itself for its fifo",
    "blocks": "blocks {subject}",
    "stated": "{subject}",
    "signalled": "another task or device sends the signals that are awaited on {subject}",
}


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def preconditions(found: Iterable[Precondition]) -> list[str]:
    """One line for each rule and set of inputs."""
    subjects: dict[tuple[str, tuple[str, ...]], dict[str, None]] = {}
    for rule, subject, inputs in found:
        subjects.setdefault((rule, inputs), {})[subject] = None
    return [
        _RULES[rule].format(
            inputs=_listed(inputs or ["the data"]),
            subject=_listed(names),
            be="are" if inputs[1:] else "is",
            keep="keep" if inputs[1:] else "keeps",
        )
        for (rule, inputs), names in subjects.items()
    ]


def exploration_lines(exploration: Exploration) -> list[str]:
    dead = f", and {exploration.dead} proved unreachable" if exploration.dead else ""
    reached = f"{exploration.reached} of {exploration.ops} ops reached"
    lines = [f"explored: {plural(exploration.runs, 'run')}, with {reached}{dead}"]
    if exploration.proved and not exploration.is_proved:
        lines.append(f"proved: no race, hang or flag fault {exploration.proved[0]}, for all arguments")
    return lines


def clean_verdict(exploration: Exploration) -> str:
    if exploration.is_proved:
        return "proved free of races, hangs and flag faults for all arguments"
    return "no race, hang or stale read in the runs explored"


def ops_unreached(problem: OpsUnreached, language: Language) -> Words:
    return Words(
        f"no arguments were found that reach {plural(problem.ops, 'op')}",
        [problem.places[0].labelled("the first of them")],
        "they may run for data or sizes that the search cannot choose, and nothing is known of what they do then",
        "give arguments that reach them, or allow a longer search with --limit search=N",
    )


def search_cut_short(problem: SearchCutShort, language: Language) -> Words:
    return Words(
        f"the search left {plural(problem.cases, 'case')} untried at its limit of {problem.limit} units of work",
        help="give some of the arguments, narrow them with --assume, or allow a longer search with --limit search=N",
    )


def needs_values(problem: NeedsValues, language: Language) -> Words:
    return Words("only a run that computes the tiles can tell whether these unwritten bytes matter")


def assumption_broken(problem: AssumptionBroken, language: Language) -> Words:
    return Words(f"the arguments break the precondition {problem.text}")
