"""Words for races in a PyPTO program."""

from __future__ import annotations

from ptolab.findings.scopes import SameConstant, UnorderedScopes
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, memory_name
from ptolab.report.wording.races import shared_race


def unordered_scopes(problem: UnorderedScopes, language: Language) -> Words:
    words, tensor = shared_race(problem.race, language), memory_name(problem.race.accesses[0])
    earlier, later = problem.earlier, problem.later
    if earlier == later:
        earlier, later = f"one run of {earlier}", "a later one"
    reason = {
        "manual_scope": "inside `pl.manual_scope()` the runtime infers no dependency",
        "manual_dep": f"{tensor} has `manual_dep=True`, so the runtime infers no dependency from it",
        "no_dep": f"{tensor} is passed as `no_dep`, so the runtime infers no dependency from it",
        "reader first": "the runtime makes no task wait for an earlier reader",
        "pure output": f"{later} has {tensor} as an output only, so it does not wait for earlier writers",
    }[problem.reason]
    help = f"take the task id of {earlier}, and put it in the `deps=[...]` of {later}"
    if problem.reason == "manual_dep":
        help += ", or drop `manual_dep=True`"
    created = [problem.created.labelled(f"turns off the dependencies of {tensor}")] if problem.created else []
    why = f"{reason}, and no `deps=` leads from {earlier} to {later}"
    return Words(words.message, [*words.locations, *created], why, help)


def same_constant(problem: SameConstant, language: Language) -> Words:
    words = shared_race(problem.race, language)
    return Words(
        f"two cores store the constant {problem.value:g} to the same bytes of {memory_name(problem.race.accesses[0])}",
        words.locations,
        "nothing orders the two stores, but the result is the same in either order",
        "let only one of them store it",
    )
