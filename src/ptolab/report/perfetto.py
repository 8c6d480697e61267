"""A timeline in the Trace Event format: a process for each device, with threads for its tasks and each core's pipes.

A set or a wait is a slice of no length, which nests in whatever its pipe is doing. Times are rounded to whole
nanoseconds first, so that slices that touch do not come to overlap.

Every block has a slice, but a long run shows the ops of only some blocks: most repeat another, op for op.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any, BinaryIO

import numpy as np

from ptolab.report.profile import brief, headline
from ptolab.timeline import Timeline
from ptolab.timeline.command_costs import op_name
from ptolab.timeline.path_timing import TRACKS, PathTiming
from ptolab.timeline.placement import TimedBlock, TimedTask
from ptolab.timeline.profile import awaited
from ptolab.timeline.traces import Link, TimedTrace
from ptolab.trace import commands as c

_BLOCKS = -1  # a core's thread for its blocks, before those of its tracks
_FIRST_ARROW = 1 << 31  # Perfetto numbers the arrows of "s" events from 0, among the same ids as `bind_id`


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _fields(**fields: Any) -> str:
    return _json(fields)[1:-1]


def _detailed(timeline: Timeline, max_ops: int) -> set[TimedTrace]:
    """The cores whose ops there is room for.

    A block that is unlike those before it goes before any that repeats one. After that, the critical path goes first.
    """
    critical = {stretch.timed for stretch in timeline.profile.path}
    blocks = [block for job in timeline.jobs for block in job.blocks]
    blocks.sort(key=lambda block: critical.isdisjoint(block.traces))
    seen: Counter[object] = Counter()
    repeats: dict[TimedBlock, int] = {}
    for block in blocks:
        paths = tuple(timed.path_timing for timed in block.traces)
        repeats[block] = seen[paths]
        seen[paths] += 1
    chosen: set[TimedTrace] = set()
    for block in sorted(blocks, key=repeats.__getitem__):
        ops = sum(len(timed.path_timing.issued) for timed in block.traces)
        if ops <= max_ops or not chosen:
            chosen.update(block.traces)
            max_ops -= ops
    return chosen


def write(timeline: Timeline, file: BinaryIO, max_ops: int) -> int:
    """Gives the number of blocks whose ops were left out."""
    detailed = _detailed(timeline, max_ops)
    about = {"estimate": headline(timeline), "guesses": "; ".join(map(str, timeline.guesses))}
    file.write(f'{{"displayTimeUnit":"ns","otherData":{_json(about)},"traceEvents":['.encode())
    comma = ""
    for events in _Writer(timeline, detailed).batches():
        if events:
            file.write((f"{comma}\n" + ",\n".join(events)).encode())
            comma = ","
    file.write(b"\n]}\n")
    return sum(block.traces[0] not in detailed for job in timeline.jobs for block in job.blocks)


class _Writer:
    def __init__(self, timeline: Timeline, detailed: set[TimedTrace]) -> None:
        self.timeline = timeline
        self.detailed = detailed
        self.names = cache(self._names)
        self.numbers = count(_FIRST_ARROW)
        self.rows = timeline.task_rows()
        names = {(job.task.device, "", row, 0): "tasks" for job, row in self.rows.items()}
        for timed in timeline.traces:
            names[self._key(timed, _BLOCKS)] = timed.core
            if timed in detailed:
                names |= {self._key(timed, track): f"{timed.core} {TRACKS[track]}" for track in timed.timing.spans}
        # Perfetto lists a process's threads by their numbers, which have to differ from those of the processes.
        self.devices = sorted({device for device, *_ in names})
        numbers = enumerate(sorted(names), max(self.devices, default=0) + 2)
        self.threads = {key: f'"pid":{key[0] + 1},"tid":{number}' for number, key in numbers}
        self.thread_names = {thread: names[key] for key, thread in self.threads.items()}
        # The number of the arrows from each set to other cores.
        self.sent: dict[TimedTrace, dict[int, int]] = {timed: {} for timed in timeline.traces}
        for timed in timeline.traces:
            for link, _ in self._links(timed):
                self.sent[link.timed].setdefault(link.position, next(self.numbers))

    def _links(self, timed: TimedTrace) -> list[tuple[Link, int]]:
        """The arrows from other cores, where the ops at both ends are shown."""
        return (
            [(link, at) for link, at in timed.arrows() if link.timed in self.detailed] if timed in self.detailed else []
        )

    @staticmethod
    def _key(timed: TimedTrace, track: int) -> tuple[int, str, int, int]:
        return timed.trace.core.device, timed.trace.core.kind, timed.place, track

    def _slice(self, thread: str, start: int, end: int, rest: str) -> str:
        start, end = self._nanoseconds(start), self._nanoseconds(end)
        return f'{{"ph":"X",{thread},"ts":{start / 1000},"dur":{(end - start) / 1000},{rest}}}'

    def _nanoseconds(self, cycles: Any) -> Any:
        return cycles * 1000 // self.timeline.megahertz

    def batches(self) -> Iterator[list[str]]:
        yield [
            _json(
                {"ph": "M", "name": "process_name", "pid": device + 1, "args": {"name": f"device {device}, estimated"}}
            )
            for device in self.devices
        ]
        yield [
            f'{{"ph":"M","name":"thread_name",{thread},{_fields(args={"name": name})}}}'
            for thread, name in self.thread_names.items()
        ]
        yield [self._task(job, row) for job, row in self.rows.items()]
        yield [self._block(timed) for timed in self.timeline.traces]
        yield from (self._ops(timed) for timed in self.timeline.traces if timed in self.detailed)

    def _task(self, job: TimedTask, row: int) -> str:
        task = job.task
        facts = {"task": task.number, "blocks": task.blocks, "after": [earlier.task.number for earlier in job.after]}
        rest = _fields(name=task.name, args=facts | ({"at": brief(task.location)} if task.location else {}))
        return self._slice(self.threads[task.device, "", row, 0], job.begin, job.end, rest)

    @staticmethod
    def _names(path_timing: PathTiming) -> list[tuple[str, str]]:
        """For each command: the fields of its own slice, and of that for the time that it waits."""
        names = []
        for command in path_timing.path.commands:
            at = {"at": brief(command.site.location)}
            waiting = (
                "" if isinstance(command, c.Work) else _fields(name=awaited(command, None), cat="waiting", args=at)
            )
            names.append((_fields(name=op_name(command), args=at), waiting))
        return names

    def _block(self, timed: TimedTrace) -> str:
        facts: dict[str, object] = {"block": timed.trace.core.block}
        if timed not in self.detailed:
            facts["ops"] = "not shown"
        rest = _fields(name=timed.trace.task.name, args=facts)
        return self._slice(self.threads[self._key(timed, _BLOCKS)], timed.begin, timed.end, rest)

    def _ops(self, timed: TimedTrace) -> list[str]:
        timing, path_timing, names = timed.timing, timed.path_timing, self.names(timed.path_timing)
        threads = {track: self.threads[self._key(timed, track)] for track in timing.spans}
        events = []
        sent, received, inserted = self._arrows(timed)
        waits = []  # these go last, as a reader must meet the tail of an arrow first even within one nanosecond
        for track, spans in timing.spans.items():
            head, starts = f'{{"ph":"X",{threads[track]},"ts":', self._nanoseconds(timed.begin + spans.start)
            since = self._nanoseconds(timed.begin + spans.start - spans.stall)
            lengths = np.where(spans.working, self._nanoseconds(timed.begin + spans.end) - starts, 0)
            times = (column / 1000 for column in (starts, lengths, since, starts - since))
            columns = spans.position, path_timing.path.command_index[spans.position], *times
            for position, index, start, length, stalled, stall in zip(
                *(column.tolist() for column in columns), strict=True
            ):
                own, waiting = names[index]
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
                time, thread = (
                    self._nanoseconds(timed.begin + timing.start[position]),
                    threads[path_timing.track[position]],
                )
                waits.append(f'{{"ph":{phase},{thread},"ts":{time / 1000},"id":{number},"cat":"sync","name":"auto"}}')
        return events + waits

    def _arrows(self, timed: TimedTrace) -> tuple[dict[int, int], dict[int, list[int]], list[tuple[int, int]]]:
        """The arrow that leaves each set, those that reach each wait, and the ops that ptoas orders."""
        sent, path = dict(self.sent[timed]), timed.path_timing.path
        received: dict[int, list[int]] = {}
        inserted = []
        for link, position in self._links(timed):
            received.setdefault(position, []).append(self.sent[link.timed][link.position])
        for source, position in timed.timing.arrows:
            if isinstance(path[position], c.Work):
                inserted.append((source, position))
            else:
                received.setdefault(position, []).append(sent.setdefault(source, next(self.numbers)))
        return sent, received, inserted
