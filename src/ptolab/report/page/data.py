"""What the page's scripts draw. Times are in cycles, and things refer to each other by their index.

Traces that are alike share a layout, whose times count from the trace's start. Long columns hold the difference from
one time to the next, which compresses well.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ptolab.diagnostics import Location, Source
from ptolab.findings import Finding
from ptolab.findings.values import ranges_of
from ptolab.ordering.arrays import Ints
from ptolab.report.profile import brief
from ptolab.report.wording.bounds import advice
from ptolab.report.wording.phrases import plural, spelled_ranges
from ptolab.target import LANES
from ptolab.timeline import Timeline
from ptolab.timeline.command_costs import op_name, size
from ptolab.timeline.hangs import WaitNode, wait_graph
from ptolab.timeline.path_timing import TRACKS, PathTiming
from ptolab.timeline.placement import TimedTask
from ptolab.timeline.profile import awaited
from ptolab.timeline.throughput import Throughput
from ptolab.timeline.tiles import buffer_maps
from ptolab.timeline.timing import UNKNOWN, Timing
from ptolab.timeline.traces import TimedTrace
from ptolab.trace import Command, Site
from ptolab.trace import commands as c

MAX_STEPS = 1_000_000  # in all layouts together
MAX_TASKS = 3000  # in the graph

Json = dict[str, Any]


def _bars(steps: Ints, start: Ints, end: Ints) -> Json:
    return {"step": steps.tolist(), "start": np.diff(start, prepend=0).tolist(), "length": (end - start).tolist()}


def _stuck(timing: Timing) -> Iterator[tuple[int, int, int]]:
    """The track and position of each wait that never ends, and since when it has been waiting."""
    for track, position in timing.blocked.items():
        if timing.issue[position] != UNKNOWN:
            yield track, position, max(timing.issue[position], int(timing.spans[track].end.max(initial=0)))


class PageData:
    def __init__(self, timeline: Timeline, findings: Sequence[Finding]) -> None:
        self.timeline = timeline
        self.traces = {timed: number for number, timed in enumerate(timeline.traces)}
        self.timings = {timing: number for number, timing in enumerate(dict.fromkeys(r.timing for r in self.traces))}
        self.steps = {id(command): command for timing in self.timings for command in timing.path_timing.path.commands}
        self.step_numbers = {key: number for number, key in enumerate(self.steps)}
        self.sources: dict[str, Source] = {
            command.site.source.name: command.site.source for command in self.steps.values()
        }
        self.files = {name: number for number, name in enumerate(self.sources)}
        self.managed = any(job.task.managed for job in timeline.jobs)
        self.is_complete = timeline.complete
        self.findings = findings
        self.marks = self._marks(findings)
        self.most = self._steps_each()

    def _steps_each(self) -> int:
        """How many steps of each layout the page has room for."""
        lengths, room = sorted(len(timing.end) for timing in self.timings), MAX_STEPS
        for index, length in enumerate(lengths):
            if length * (len(lengths) - index) > room:
                return room // (len(lengths) - index)
            room -= length
        return MAX_STEPS

    @property
    def omitted(self) -> str:
        cut = f"Of each core's part in a block, only the first {self.most:,} steps are drawn."
        return cut if any(len(timing.end) > self.most for timing in self.timings) else ""

    def to_json(self) -> Json:
        timeline = self.timeline
        cores = list(
            dict.fromkeys(
                (timed.trace.core.device, timed.trace.core.kind, timed.core)
                for timed in sorted(self.traces, key=self._rank)
            )
        )
        core_numbers = {(device, name): number for number, (device, _, name) in enumerate(cores)}
        jobs = {job.task: number for number, job in enumerate(timeline.jobs)}
        return {
            "megahertz": timeline.megahertz,
            "cycles": timeline.cycles,
            "tracks": TRACKS,
            "files": [{"name": source.name, "text": source.text} for source in self.sources.values()],
            "steps": [self._step(command) for command in self.steps.values()],
            "layouts": [self._layout(timing) for timing in self.timings],
            "cores": [{"device": device, "kind": kind, "name": name} for device, kind, name in cores],
            "runs": [
                self._trace(timed)
                | {"core": core_numbers[timed.trace.core.device, timed.core], "task": jobs[timed.trace.task]}
                for timed in self.traces
            ],
            "tasks": self._tasks(),
            "critical": [
                [self.traces[timed], int(timed.path_timing.track[position]), self._number(timed, position), start, end]
                for start, end, timed, position in timeline.profile.path
                if timed and position is not None and position < self.most
            ],
            "findings": [
                {"severity": finding.severity, "marks": marks}
                for finding, marks in zip(self.findings, self.marks, strict=True)
            ],
            "hang": self._hang(),
            "functions": self._functions(),
        }

    def _rank(self, timed: TimedTrace) -> tuple[int, int, str, int]:
        """A plain launch is listed cluster by cluster, and a program's tasks are easier to follow kind by kind."""
        core = timed.trace.core
        cluster = timed.place if core.kind == "cube" else timed.place // LANES
        return core.device, 0 if self.managed else cluster, core.kind, timed.place

    def _number(self, timed: TimedTrace, position: int) -> int:
        return self.step_numbers[id(timed.path_timing.path[position])]

    def _place(self, site: Site) -> Json:
        at = site.location
        return {"file": self.files[at.file], "line": at.line, "origin": brief(at.origin) if at.origin else ""}

    def _label(self, space: str) -> str:
        spaces = self.timeline.target.spaces
        return spaces[space].label if space in spaces else space.upper()

    def _step(self, command: Command) -> Json:
        facts = [
            f"{'writes' if access.writes else 'reads'} {access.name}, {size(access):,} B in {self._label(access.space)}"
            for access in sorted((*command.gm, *command.local), key=lambda access: access.writes)
        ]
        if isinstance(command, c.SetFlag | c.WaitFlag):
            facts = [f"flag {command.source.name}→{command.dest.name} id {command.id}"]
        elif isinstance(command, c.Send | c.Receive):
            facts = [f"event {command.id}"]
        return {"name": op_name(command), "waiting": awaited(command, None), "facts": facts} | self._place(command.site)

    def _layout(self, timing: Timing) -> Json:
        path_timing = timing.path_timing
        steps = np.array([self.step_numbers[id(command)] for command in path_timing.path.commands], np.int64)[
            path_timing.path.command_index
        ]
        tracks = {}
        for track, (position, start, end, _, stall, working) in timing.spans.items():
            kept = position < self.most
            work, waits, sync = kept & working, kept & (stall > 0), kept & ~working
            tracks[track] = {
                "work": _bars(steps[position[work]], start[work], end[work]),
                "waits": _bars(steps[position[waits]], (start - stall)[waits], start[waits]),
                "sync": _bars(steps[position[sync]], start[sync], end[sync]),
            }
        arrows = [
            [int(path_timing.track[source]), timing.end[source], int(path_timing.track[dest]), timing.start[dest]]
            for source, dest in timing.arrows
            if dest < self.most
        ]
        stuck = [[track, int(steps[position]), since] for track, position, since in _stuck(timing)]
        return {"tracks": tracks, "arrows": arrows, "stuck": stuck}

    def _trace(self, timed: TimedTrace) -> Json:
        track, start = timed.path_timing.track, timed.timing.start
        links = [
            [
                self.traces[link.timed],
                int(link.timed.path_timing.track[link.position]),
                link.left,
                int(track[at]),
                timed.begin + start[at],
            ]
            for link, at in timed.arrows()
            if at < self.most
        ]
        layout, block = self.timings[timed.timing], timed.trace.core.block
        return {"layout": layout, "start": timed.begin, "end": timed.end, "block": block, "links": links}

    def _tasks(self) -> list[Json]:
        jobs, rows = self.timeline.jobs, self.timeline.task_rows()
        numbers = {job: number for number, job in enumerate(jobs)}
        totals = {total.number: total for total in self.timeline.tasks}
        ancestors: list[int] = []  # as sets of bits
        tasks = []
        for number, job in enumerate(jobs):
            task = job.task
            facts: Json = {"name": task.name, "device": task.device, "blocks": len(job.blocks), "row": rows.get(job)}
            facts |= {"start": job.begin, "end": job.end, "at": brief(task.location) if task.location else ""}
            facts |= {"number": task.number, "facts": []}
            if total := totals.get(task.number):
                facts |= self._task_totals(job, total)
            if number < MAX_TASKS:
                implied, facts["after"] = 0, []
                for earlier in sorted((numbers[other] for other in job.after), reverse=True):
                    if not implied >> earlier & 1:
                        facts["after"].append(earlier)
                        implied |= ancestors[earlier]
                ancestors.append(implied | 1 << number)
            tasks.append(facts)
        return tasks

    def _task_totals(self, job: TimedTask, total: Throughput) -> Json:
        busiest, names = total.busiest, []
        for kind, prefix in (("cube", "aic"), ("vector", "aiv")):
            places = sorted({timed.place for timed in job.traces if timed.trace.core.kind == kind})
            if places:
                names.append(f"{prefix} {spelled_ranges(ranges_of(places))}")
        lines = [
            f"{plural(len(job.blocks), 'block')} on device {job.task.device}: {', '.join(names)}",
            f"busiest pipe: {busiest.pipe} of the {busiest.kind} cores, {busiest.share:.0%} of the time",
            f"{total.loaded:,} B loaded, {total.stored:,} B stored, {total.flops:,} operations",
        ]
        words = advice(total, self.timeline.target) if self.is_complete else ""
        return {"facts": lines, "advice": words, "kind": busiest.kind, "critical": total.critical > 0}

    def _marks(self, findings: Sequence[Finding]) -> list[list[Json]]:
        """A location with no moment stands for a wait on that line that never ends, or else the line's first step."""
        if not findings:
            return []
        traces = {
            (timed.trace.task.number, timed.trace.core.block, timed.trace.core.slot): timed for timed in self.traces
        }
        usual: dict[str, tuple[TimedTrace, int]] = {}
        seen: set[PathTiming] = set()
        for timed in self.traces:
            if timed.path_timing not in seen:
                seen.add(timed.path_timing)
                for position in np.unique(timed.path_timing.path.command_index, return_index=True)[1].tolist():
                    usual.setdefault(str(timed.path_timing.path[position].site.location), (timed, position))
        for timed in reversed(self.traces):
            usual |= {str(timed.path_timing.path[at].site.location): (timed, at) for _, at, _ in _stuck(timed.timing)}

        def find(at: Location) -> tuple[TimedTrace, int] | None:
            if at.moment is None:
                return usual.get(str(at))
            timed, position = traces.get(at.moment[:3]), at.moment[3]
            fits = (
                timed
                and position < len(timed.path_timing.path)
                and str(timed.path_timing.path[position].site.location) == str(at)
            )
            return (timed, position) if timed and fits else None

        return [
            [mark | {"pin": pin} for pin, at in enumerate(finding.locations, 1) for mark in self._mark(find(at))]
            for finding in findings
        ]

    def _mark(self, found: tuple[TimedTrace, int] | None) -> Iterator[Json]:
        if found:
            timed, position = found
            start, end = timed.timing.start[position], timed.timing.end[position]
            for _, at, since in _stuck(timed.timing):
                if at == position:
                    start, end = since, max(self.timeline.cycles - timed.begin, since)
            if start != UNKNOWN:
                track = int(timed.path_timing.track[position])
                yield {
                    "run": self.traces[timed],
                    "track": track,
                    "start": timed.begin + start,
                    "end": timed.begin + end,
                }

    def _hang(self) -> Json:
        graph = wait_graph(self.timeline.jobs)
        numbers = {node: number for number, node in enumerate(graph.nodes)}
        several = sum(bool(job.blocks) for job in self.timeline.jobs) > 1

        devices = len({timed.trace.core.device for timed in self.traces})

        def describe(node: WaitNode, traces: Sequence[TimedTrace]) -> Json:
            title = f"{node.core} {node.pipe}".strip()
            for noun, values, shown in (
                (
                    "block",
                    {timed.trace.core.block for timed in traces},
                    any(timed.trace.task.blocks > 1 for timed in traces),
                ),
                ("device", {timed.trace.core.device for timed in traces}, devices > 1),
            ):
                if shown:
                    title += f", {len(values)} {noun}s" if len(values) > 1 else f", {noun} {min(values)}"
            lines = [f"in {node.task}"] if several else []
            if node.command:
                what = f"{op_name(node.command)}, {brief(node.command.site.location)}"
                return {"title": title, "lines": [*lines, what]} | self._place(node.command.site)
            return {"title": title, "lines": [*lines, "has ended" if traces[0].trace.whole else "has stopped"]}

        return {
            "nodes": [describe(node, traces) for node, traces in graph.nodes.items()],
            "edges": [[numbers[waiter], numbers[other], what] for (waiter, other), what in graph.edges.items()],
        }

    def _functions(self) -> list[Json]:
        functions: dict[Site, Json] = {}
        for function, task, space, tiles in buffer_maps(self.timeline.traces):
            entry = functions.setdefault(function, {"name": f"{task} ({brief(function.location)})", "buffers": []})
            known = self.timeline.target.spaces.get(space)
            listed = [
                {name: value for name, value in tile._asdict().items() if name != "site"} | self._place(tile.site)
                for tile in tiles
            ]
            entry["buffers"].append({"name": self._label(space), "size": known.size if known else 0, "tiles": listed})
        return list(functions.values())
