"""Misuse of one core's flags and buffer ids, and work that a task leaves running."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.order import NEVER
from ptolab.checks.routes import Record
from ptolab.checks.wording import at, by_lines, line, op_name
from ptolab.diagnostics import Finding
from ptolab.events import Action, Step
from ptolab.events.arrays import Ints, ints
from ptolab.events.edges import ISSUE, Flag, buffer_ids, flags
from ptolab.target import Pipe


def _name(step: Step) -> str:
    return f"{step.pipe.name}->{step.peer.name} EVENT_ID{step.id}"


def _double_sets(record: Record, flag: Flag) -> Iterator[Finding]:
    path = record.route.path
    taken = np.searchsorted(flag.waits, flag.sets)
    again = np.flatnonzero((taken[1:] == taken[:-1]) & (taken[1:] <= np.arange(len(taken) - 1)))
    if not len(again):
        return
    for row, count in by_lines(path, flag.sets[again], flag.sets[again + 1]):
        first, second = flag.sets[again[row] : again[row] + 2].tolist()
        inside = [step for step in (path[first], path[second]) if step.internal]
        yield Finding(
            "flag-misuse",
            "error",
            f"flag {_name(path[second])} is set twice with no wait in between",
            (at(record, second, "sets it again"), at(record, first, "sets it")),
            "a flag is one bit, so a second set is undefined: the two may merge and leave a wait hanging",
            "use another event id for one of them, or wait for the first before setting it again",
            tuple(f"{op_name(step)} uses this flag internally" for step in inside[:1]),
            count,
        )


def _left_set(record: Record, flag: Flag) -> Iterator[Finding]:
    if record.whole and len(flag.sets) > len(flag.waits):
        path = record.route.path
        last, first = int(flag.sets[-1]), int(flag.sets[0])
        places = [at(record, last, "nothing waits for this set")]
        if line(path[first]) != line(path[last]):
            places.append(at(record, first, "first set"))
        yield Finding(
            "flag-misuse",
            "error",
            f"flag {_name(path[last])} is still set when {record.function.name} returns",
            tuple(places),
            f"sets: {len(flag.sets)}, waits: {len(flag.waits)}; the next kernel on this core inherits the raised flag",
            "wait for it before the function returns",
        )


def _brackets(record: Record, positions: Ints) -> Iterator[Finding]:
    """Reports only the first fault of an id: after it, nothing tells which release belongs to which acquire."""
    path = record.route.path
    releases = path.column(lambda step: step.action is Action.RELEASE, positions)
    pipes = path.pipes(positions)
    wrong = releases != np.arange(len(positions)) % 2
    wrong[1::2] |= pipes[1::2] != pipes[:-1:2]
    if wrong.any():
        index = int(np.argmax(wrong))
        if index % 2 == 0:
            fault = "is released while it is not held"
        else:
            fault = "is released by another pipe than took it" if releases[index] else "is acquired while it is held"
        involved = [index, index - 1][: 1 + index % 2]
    elif record.whole and len(positions) % 2:
        fault, involved = f"is still held when {record.function.name} returns", [-1]
    else:
        return
    yield Finding(
        "flag-misuse",
        "error",
        f"buffer id {path[positions[0]].id} {fault}",
        tuple(at(record, int(positions[i]), "releases it" if releases[i] else "acquires it") for i in involved),
        "get_buf and rls_buf of one id must alternate, and each pair must name one pipe",
        "bracket each use with a get_buf and a rls_buf on its own pipe",
    )


def flag_faults(record: Record) -> Iterator[Finding]:
    for flag in flags(record.route.path):
        yield from _double_sets(record, flag)
        yield from _left_set(record, flag)
    for positions in buffer_ids(record.route.path):
        yield from _brackets(record, positions)


def in_flight(record: Record) -> Iterator[Finding]:
    """A task is done when its scalar unit returns. Only the end of a plain launch drains the pipes."""
    if not (record.task.managed and record.whole):
        return
    path = record.route.path
    drains = path.where(lambda step: step.action is Action.BARRIER and step.pipe is Pipe.ALL)
    work = path.where(lambda step: step.action is Action.WORK and step.pipe is not Pipe.S)
    work = work[work > (drains[-1] if len(drains) else -1)]
    pipes = path.pipes(work)
    running = work[:0]
    if len(work):
        running = work[~record.route.order.precedes(pipes, work, np.full(len(work), ISSUE), np.full(len(work), NEVER))]
    copies = path.of(Action.ASYNC)
    copies = copies[copies > path.of(Action.AWAIT).max(initial=-1)]
    for late, fix in ((running, "end it with `pto.barrier <PIPE_ALL>`"), (copies, "wait for the copy's event")):
        for position in ints(late[-1:]).tolist():
            yield Finding(
                "race",
                "error",
                f"{op_name(path[position])} may still be running when task {record.task.name} ends",
                (at(record, position, "is not waited for"),),
                "the runtime starts the next task as soon as the function returns, and drains nothing",
                fix,
            )
