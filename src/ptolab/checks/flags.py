"""Misuse of one core's flags and buffer ids, and work that a task leaves running."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.history import History
from ptolab.checks.order import NEVER
from ptolab.checks.routes import Record, Route, per_route
from ptolab.checks.wording import at, by_lines, line, op_name
from ptolab.diagnostics import Finding
from ptolab.events import Action, Step
from ptolab.events.arrays import Ints, grouped, ints
from ptolab.events.edges import ISSUE, Edges, Flag, buffer_ids, flags
from ptolab.target import Pipe


def _name(step: Step) -> str:
    return f"{step.pipe.name}->{step.peer.name} EVENT_ID{step.id}"


def _double_sets(record: Record, flag: Flag) -> Iterator[Finding]:
    path = record.route.path
    taken = np.searchsorted(flag.waits, flag.sets)
    again = np.flatnonzero((taken[1:] == taken[:-1]) & (taken[1:] <= np.arange(len(taken) - 1)))
    if not len(again):
        return
    for rows in by_lines(path, flag.sets[again], flag.sets[again + 1]):
        first, second = flag.sets[again[rows[0]] :][:2].tolist()
        inside = [step for step in (path[first], path[second]) if step.internal]
        yield Finding(
            "flag-misuse",
            "error",
            f"flag {_name(path[second])} is set twice with no wait in between",
            (at(record, second, "sets it again"), at(record, first, "sets it")),
            "a flag is one bit, so a second set is undefined: the two may merge and leave a wait hanging",
            "use another event id for one of them, or wait for the first before setting it again",
            tuple(f"{op_name(step)} uses this flag internally" for step in inside[:1]),
            len(rows),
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
            f"flag {_name(path[last])} is still set when the function returns",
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
        fault, involved = "is still held when the function returns", [-1]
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


@per_route
def _flags(route: Route) -> list[Flag]:
    """The flags that are worth a look. A route has a short form only if there are none."""
    return [] if route.short else [flag for flag in flags(route.path) if not flag.alternates]


def flag_faults(record: Record) -> Iterator[Finding]:
    for flag in _flags(record.route):
        yield from _double_sets(record, flag)
        yield from _left_set(record, flag)
    for positions in buffer_ids(record.route.path):
        yield from _brackets(record, positions)


@per_route
def _unfinished(route: Route) -> Ints:
    """The last work of each pipe, where the core's own sync does not put it before the function's end."""
    path = route.path
    drained = path.where(lambda step: step.action is Action.BARRIER and step.pipe is Pipe.ALL).max(initial=-1)
    work = path.where(lambda step: step.action is Action.WORK and step.pipe is not Pipe.S)
    work = work[work > drained]
    last = ints(work[rows[-1]] for _, rows in grouped(path.pipes(work)))
    return last[~route.precedes(*_to_the_end(route, last))] if len(last) else last


def _to_the_end(route: Route, work: Ints) -> Edges:
    return Edges(route.path.pipes(work), work, np.full(len(work), ISSUE), np.full(len(work), NEVER))


def _left_running(record: Record, position: int, fix: str, count: int) -> Finding:
    task = record.task
    submits = [task.location.labelled(f"submits task {task.number} ({task.name})")] if task.location else []
    return Finding(
        "race",
        "error",
        f"{op_name(record.route.path[position])} may still be running when task {task.name} ends",
        (at(record, position, "is not waited for"), *submits),
        "the runtime starts the next task as soon as the function returns, and drains nothing",
        fix,
        count=count,
    )


def in_flight(history: History, records: Ints) -> Iterator[Finding]:
    """A task is done when its scalar unit returns. Only the end of a plain launch drains the pipes."""
    record = history.log.records[records[0]]
    if not (record.task.managed and record.whole):
        return
    route = record.route
    if len(work := _unfinished(route)):
        cores = history.still_unordered(records, _to_the_end(route, work))
        for row in np.flatnonzero(cores.any(axis=0))[np.argsort(work[cores.any(axis=0)])[-1:]]:
            late = history.log.records[records[cores[:, row].argmax()]]
            fix = "end the function with `pto.barrier <PIPE_ALL>`"
            yield _left_running(late, int(work[row]), fix, int(cores[:, row].sum()))
    if Action.ASYNC in route.path.actions:
        copy = int(route.path.of(Action.ASYNC)[-1])
        if copy > route.path.of(Action.AWAIT).max(initial=-1):
            yield _left_running(record, copy, "wait for the copy's event before the function returns", len(records))
