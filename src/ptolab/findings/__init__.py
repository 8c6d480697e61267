"""What the machine and the checks find, as data.

Each fault is a subclass of `Problem`, with typed fields and no sentences. `report/wording` turns a problem into a
`Finding`, in the terms of the user's language, and nothing reads those words back.
"""

from ptolab.findings.facts import AccessFact, CoreFact, StepFact
from ptolab.findings.finding import Finding
from ptolab.findings.problem import BrokenRule, Problem

__all__ = ["AccessFact", "BrokenRule", "CoreFact", "Finding", "Problem", "StepFact"]
