"""The two things that `check` tries to prove."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptolab.search.accesses import Meeting
from ptolab.search.proof.hazards import Hazards
from ptolab.search.proof.induction import Induction
from ptolab.search.solver import Solver
from ptolab.search.symbolic.model import KernelModel, OpNode, walk
from ptolab.search.symbolic.terms import Expr
from ptolab.target import Target
from ptolab.trace import Command, Site

_WAITS_FOR_OTHERS = ("set_event", "wait_event", "syncall", "notify", "poll", "open_fifo", "mscatter", "mgather")


def _is_provable(model: KernelModel) -> bool:
    return model.is_structured and model.is_complete and not model.has_micro_ops


def within_cores(
    model: KernelModel, commands: Mapping[Site, list[Command]], solver: Solver, target: Target, strict: bool
) -> tuple[bool, list[Expr]]:
    """Whether no core can race with itself, hang on its own flags or misuse them. If unsure, goals to try."""
    if not (_is_provable(model) and _subviews_fit(model, solver)):
        return False, []
    is_proved, suspects = True, list[Expr]()
    for nodes in model.cores.values():
        hazards = Hazards(model, [n for n in walk(nodes) if isinstance(n, OpNode)], commands, solver, target, strict)
        allowed = solver.budget.left // 4
        if not hazards.are_followed():
            is_proved = False
        elif not Induction(hazards, solver, False, allowed).proves(nodes):
            induction = Induction(hazards, solver, True, allowed)
            is_proved &= induction.proves(nodes)
            suspects += induction.suspects
    return is_proved, suspects


def _subviews_fit(model: KernelModel, solver: Solver) -> bool:
    """The proof takes a part of a tile to lie within it. That is a precondition if an index picks the part."""
    cuts = (node for node in model.requirements if node.is_subview and not model.indices([node.holds]))
    return all(solver.always(node.holds, node.guard) for node in cuts)


def between_cores(model: KernelModel, meetings: Sequence[Meeting], solver: Solver) -> bool:
    """Whether the cores have nothing to do with each other: none waits for another, or touches what another writes."""
    if not _is_provable(model):
        return False
    if any(node.op is None or node.action in _WAITS_FOR_OTHERS for node in model.ops):
        return False
    if len(model.cores) > 1 and any(len({use.space == "vec" for use in node.tiles}) > 1 for node in model.ops):
        return False
    return all(solver.possible(meeting.possible) is False for meeting in meetings)
