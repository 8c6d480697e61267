"""A timeline in the Trace Event format: a process for each core, a thread for each pipe, and the tasks above them.

A set or a wait is a slice of no length, which nests in whatever its pipe is doing. Times are rounded to whole
nanoseconds first, so that slices that touch do not come to overlap.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any, BinaryIO

import numpy as np

from ptolab.events import Action
from ptolab.report.profile import brief, headline
from ptolab.timeline import Timeline
from ptolab.timeline.costs import op_name
from ptolab.timeline.course import TRACKS, Course
from ptolab.timeline.profile import awaited
from ptolab.timeline.runs import Run

_BLOCKS = 0  # the thread of a core's blocks; those of its tracks follow


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _fields(**fields: Any) -> str:
    return _json(fields)[1:-1]


def write(timeline: Timeline, file: BinaryIO) -> None:
    about = {"estimate": headline(timeline), "guesses": "; ".join(map(str, timeline.guesses))}
    file.write(f'{{"displayTimeUnit":"ns","otherData":{_json(about)},"traceEvents":['.encode())
    comma = ""
    for events in _Writer(timeline).batches():
        if events:
            file.write((f"{comma}\n" + ",\n".join(events)).encode())
            comma = ","
    file.write(b"\n]}\n")


class _Writer:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.names = cache(self._names)
        self.numbers = count(1)
        # Perfetto lists processes by name. These put a device's tasks first, and then its cores in order.
        cores = {(*self._core(run), f"{run.core[:3]}{run.place:02}") for run in timeline.runs}
        cores |= {(device, "", -1, "(tasks; all times are estimates)") for device, *_ in cores}
        self.processes = {core[:3]: (number, core[3]) for number, core in enumerate(sorted(cores), 1)}
        self.sent: dict[Run, dict[int, int]] = {run: {} for run in timeline.runs}  # the number of each set's arrows
        for run in timeline.runs:
            for link, _ in run.arrows():
                self.sent[link.run].setdefault(link.position, next(self.numbers))

    @staticmethod
    def _core(run: Run) -> tuple[int, str, int]:
        return run.trace.core.device, run.trace.core.kind, run.place

    @staticmethod
    def _thread(process: int, number: int) -> str:
        """A thread's number is unique in the trace."""
        return f'"pid":{process},"tid":{process * 10_000 + number}'

    def _slice(self, thread: str, start: int, end: int, rest: str) -> str:
        start, end = self._nanoseconds(start), self._nanoseconds(end)
        return f'{{"ph":"X",{thread},"ts":{start / 1000},"dur":{(end - start) / 1000},{rest}}}'

    def _nanoseconds(self, cycles: Any) -> Any:
        return cycles * 1000 // self.timeline.megahertz

    def batches(self) -> Iterator[list[str]]:
        threads: dict[tuple[int, int], str] = {}
        tasks = []
        for job, row in self.timeline.task_rows().items():
            process, task = self.processes[job.task.device, "", -1][0], job.task
            threads[process, row] = "tasks"
            facts = {"task": task.number, "blocks": task.blocks, "after": [job.task.number for job in job.after]}
            rest = _fields(name=task.name, args=facts | ({"at": brief(task.location)} if task.location else {}))
            tasks.append(self._slice(self._thread(process, row), job.begin, job.end, rest))
        yield tasks
        for run in self.timeline.runs:
            process = self.processes[self._core(run)][0]
            threads |= {(process, _BLOCKS): "blocks"} | {(process, 1 + t): TRACKS[t] for t in run.timing.spans}
            yield self._run(run, process)
        yield [
            f'{{"ph":"M","name":"process_name","pid":{number},{_fields(args={"name": f"device {device} {name}"})}}}'
            for (device, _, _), (number, name) in self.processes.items()
        ]
        yield [
            f'{{"ph":"M","name":"thread_name",{self._thread(*thread)},{_fields(args={"name": name})}}}'
            for thread, name in threads.items()
        ]

    @staticmethod
    def _names(course: Course) -> list[tuple[str, str]]:
        """For each kind of step: the fields of its own slice, and of that for the time that it waits."""
        names = []
        for step in course.path.kinds:
            at = {"at": brief(step.site.location)}
            waiting = "" if step.action is Action.WORK else _fields(name=awaited(step, None), cat="waiting", args=at)
            names.append((_fields(name=op_name(step), args=at), waiting))
        return names

    def _run(self, run: Run, process: int) -> list[str]:
        timing, course, names = run.timing, run.course, self.names(run.course)
        threads = [self._thread(process, 1 + track) for track in range(len(TRACKS))]
        rest = _fields(name=run.trace.task.name, args={"block": run.trace.core.block})
        events = [self._slice(self._thread(process, _BLOCKS), run.begin, run.end, rest)]
        sent, received, inserted = self._arrows(run)
        waits = []  # these go last, as a reader must meet the tail of an arrow first even within one nanosecond
        for track, spans in timing.spans.items():
            head, starts = f'{{"ph":"X",{threads[track]},"ts":', self._nanoseconds(run.begin + spans.start)
            since = self._nanoseconds(run.begin + spans.start - spans.stall)
            lengths = np.where(spans.working, self._nanoseconds(run.begin + spans.end) - starts, 0)
            times = (column / 1000 for column in (starts, lengths, since, starts - since))
            columns = spans.position, course.path.kind[spans.position], *times
            for position, kind, start, length, stalled, stall in zip(*(c.tolist() for c in columns), strict=True):
                own, waiting = names[kind]
                if stall and waiting:
                    events.append(f'{head}{stalled},"dur":{stall},{waiting}}}')
                event = f'{head}{start},"dur":{length},{own}'
                if position in received:
                    waits += [f'{event},"bind_id":{number},"flow_in":true}}' for number in received[position]]
                if position in sent:
                    events.append(f'{event},"bind_id":{sent[position]},"flow_out":true}}')
                elif position not in received:
                    events.append(event + "}")
        for ends in inserted:
            number = next(self.numbers)
            for phase, position in zip(('"s"', '"f","bp":"e"'), ends, strict=True):
                time, thread = self._nanoseconds(run.begin + timing.start[position]), threads[course.track[position]]
                waits.append(f'{{"ph":{phase},{thread},"ts":{time / 1000},"id":{number},"cat":"sync","name":"auto"}}')
        return events + waits

    def _arrows(self, run: Run) -> tuple[dict[int, int], dict[int, list[int]], list[tuple[int, int]]]:
        """The arrow that leaves each set, those that reach each wait, and the ops that the assembler orders."""
        sent, path = dict(self.sent[run]), run.course.path
        received: dict[int, list[int]] = {}
        inserted = []
        for link, position in run.arrows():
            received.setdefault(position, []).append(self.sent[link.run][link.position])
        for source, position in run.timing.arrows:
            if path[position].action is Action.WORK:
                inserted.append((source, position))
            else:
                received.setdefault(position, []).append(sent.setdefault(source, next(self.numbers)))
        return sent, received, inserted
