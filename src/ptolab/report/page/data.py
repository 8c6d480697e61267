"""What the page's scripts draw. Times are in cycles, and things refer to each other by their index.

Runs that are alike share a layout, whose times count from the start of the run. Long columns hold the difference from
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
from ptolab.timeline.runs import TimedTrace
from ptolab.timeline.throughput import Throughput
from ptolab.timeline.tiles import buffers
from ptolab.timeline.timing import UNKNOWN, Timing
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
        self.runs = {run: number for number, run in enumerate(timeline.runs)}
        self.timings = {timing: number for number, timing in enumerate(dict.fromkeys(r.timing for r in self.runs))}
        self.steps = {id(step): step for timing in self.timings for step in timing.path_timing.path.commands}
        self.step_numbers = {key: number for number, key in enumerate(self.steps)}
        self.sources: dict[str, Source] = {step.site.source.name: step.site.source for step in self.steps.values()}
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
                (run.trace.core.device, run.trace.core.kind, run.core) for run in sorted(self.runs, key=self._rank)
            )
        )
        core_numbers = {(device, name): number for number, (device, _, name) in enumerate(cores)}
        jobs = {job.task: number for number, job in enumerate(timeline.jobs)}
        return {
            "megahertz": timeline.megahertz,
            "cycles": timeline.cycles,
            "tracks": TRACKS,
            "files": [{"name": source.name, "text": source.text} for source in self.sources.values()],
            "steps": [self._step(step) for step in self.steps.values()],
            "layouts": [self._layout(timing) for timing in self.timings],
            "cores": [{"device": device, "kind": kind, "name": name} for device, kind, name in cores],
            "runs": [
                self._run(run) | {"core": core_numbers[run.trace.core.device, run.core], "task": jobs[run.trace.task]}
                for run in self.runs
            ],
            "tasks": self._tasks(),
            "critical": [
                [self.runs[run], int(run.path_timing.track[position]), self._number(run, position), start, end]
                for start, end, run, position in timeline.profile.path
                if run and position is not None and position < self.most
            ],
            "findings": [
                {"severity": finding.severity, "marks": marks}
                for finding, marks in zip(self.findings, self.marks, strict=True)
            ],
            "hang": self._hang(),
            "functions": self._functions(),
        }

    def _rank(self, run: TimedTrace) -> tuple[int, int, str, int]:
        """A plain launch is listed cluster by cluster, and a program's tasks are easier to follow kind by kind."""
        core = run.trace.core
        cluster = run.place if core.kind == "cube" else run.place // LANES
        return core.device, 0 if self.managed else cluster, core.kind, run.place

    def _number(self, run: TimedTrace, position: int) -> int:
        return self.step_numbers[id(run.path_timing.path[position])]

    def _place(self, site: Site) -> Json:
        at = site.location
        return {"file": self.files[at.file], "line": at.line, "origin": brief(at.origin) if at.origin else ""}

    def _label(self, space: str) -> str:
        spaces = self.timeline.target.spaces
        return spaces[space].label if space in spaces else space.upper()

    def _step(self, step: Command) -> Json:
        facts = [
            f"{'writes' if access.writes else 'reads'} {access.name}, {size(access):,} B in {self._label(access.space)}"
            for access in sorted((*step.gm, *step.local), key=lambda access: access.writes)
        ]
        if isinstance(step, c.SetFlag | c.WaitFlag):
            facts = [f"flag {step.source.name}→{step.dest.name} id {step.id}"]
        elif isinstance(step, c.Send | c.Receive):
            facts = [f"event {step.id}"]
        return {"name": op_name(step), "waiting": awaited(step, None), "facts": facts} | self._place(step.site)

    def _layout(self, timing: Timing) -> Json:
        path_timing = timing.path_timing
        steps = np.array([self.step_numbers[id(step)] for step in path_timing.path.commands], np.int64)[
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

    def _run(self, run: TimedTrace) -> Json:
        track, start = run.path_timing.track, run.timing.start
        links = [
            [
                self.runs[link.run],
                int(link.run.path_timing.track[link.position]),
                link.left,
                int(track[at]),
                run.begin + start[at],
            ]
            for link, at in run.arrows()
            if at < self.most
        ]
        layout, block = self.timings[run.timing], run.trace.core.block
        return {"layout": layout, "start": run.begin, "end": run.end, "block": block, "links": links}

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
            places = sorted({run.place for run in job.runs if run.trace.core.kind == kind})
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
        runs = {(run.trace.task.number, run.trace.core.block, run.trace.core.slot): run for run in self.runs}
        usual: dict[str, tuple[TimedTrace, int]] = {}
        seen: set[PathTiming] = set()
        for run in self.runs:
            if run.path_timing not in seen:
                seen.add(run.path_timing)
                for position in np.unique(run.path_timing.path.command_index, return_index=True)[1].tolist():
                    usual.setdefault(str(run.path_timing.path[position].site.location), (run, position))
        for run in reversed(self.runs):
            usual |= {str(run.path_timing.path[at].site.location): (run, at) for _, at, _ in _stuck(run.timing)}

        def find(at: Location) -> tuple[TimedTrace, int] | None:
            if at.moment is None:
                return usual.get(str(at))
            run, position = runs.get(at.moment[:3]), at.moment[3]
            fits = (
                run
                and position < len(run.path_timing.path)
                and str(run.path_timing.path[position].site.location) == str(at)
            )
            return (run, position) if run and fits else None

        return [
            [mark | {"pin": pin} for pin, at in enumerate(finding.locations, 1) for mark in self._mark(find(at))]
            for finding in findings
        ]

    def _mark(self, found: tuple[TimedTrace, int] | None) -> Iterator[Json]:
        if found:
            run, position = found
            start, end = run.timing.start[position], run.timing.end[position]
            for _, at, since in _stuck(run.timing):
                if at == position:
                    start, end = since, max(self.timeline.cycles - run.begin, since)
            if start != UNKNOWN:
                track = int(run.path_timing.track[position])
                yield {"run": self.runs[run], "track": track, "start": run.begin + start, "end": run.begin + end}

    def _hang(self) -> Json:
        graph = wait_graph(self.timeline.jobs)
        numbers = {node: number for number, node in enumerate(graph.nodes)}
        several = sum(bool(job.blocks) for job in self.timeline.jobs) > 1

        devices = len({run.trace.core.device for run in self.runs})

        def describe(node: WaitNode, runs: Sequence[TimedTrace]) -> Json:
            title = f"{node.core} {node.pipe}".strip()
            for noun, values, shown in (
                ("block", {run.trace.core.block for run in runs}, any(run.trace.task.blocks > 1 for run in runs)),
                ("device", {run.trace.core.device for run in runs}, devices > 1),
            ):
                if shown:
                    title += f", {len(values)} {noun}s" if len(values) > 1 else f", {noun} {min(values)}"
            lines = [f"in {node.task}"] if several else []
            if node.step:
                what = f"{op_name(node.step)}, {brief(node.step.site.location)}"
                return {"title": title, "lines": [*lines, what]} | self._place(node.step.site)
            return {"title": title, "lines": [*lines, "has ended" if runs[0].trace.whole else "has stopped"]}

        return {
            "nodes": [describe(node, runs) for node, runs in graph.nodes.items()],
            "edges": [[numbers[waiter], numbers[other], what] for (waiter, other), what in graph.edges.items()],
        }

    def _functions(self) -> list[Json]:
        functions: dict[Site, Json] = {}
        for function, task, space, tiles in buffers(self.timeline.runs):
            entry = functions.setdefault(function, {"name": f"{task} ({brief(function.location)})", "buffers": []})
            known = self.timeline.target.spaces.get(space)
            listed = [
                {name: value for name, value in tile._asdict().items() if name != "site"} | self._place(tile.site)
                for tile in tiles
            ]
            entry["buffers"].append({"name": self._label(space), "size": known.size if known else 0, "tiles": listed})
        return list(functions.values())
