// What lies at a moment of a timeline's row, and what comes before and after it.
// A *pick* has a `row`, a `start`, an `end` and `lines` of text, and may have a `step` or a `task`.

class Picker {
  constructor(data, inspector, limit) {
    Object.assign(this, { data, inspector, limit });
  }

  /** What is at this time, or within `slack` cycles of it. */
  at(row, time, slack) {
    const stuck = this.stuck(row).find((pick) => pick.start <= time);
    const item = row.items[firstIndex(row.items.length, (index) => row.items[index].end >= time)];
    if (stuck || !item || item.start > time + slack) return stuck ?? null;
    if (row.kind !== "pipe") return this.ofItem(row, item);
    const tracks = barsOf(item.layout, row.track);
    for (const [kind, reach] of tracks ? [["work", 0], ["sync", slack], ["waits", 0], ["work", slack]] : []) {
      const bars = tracks[kind];
      const index = bars.firstAfter(time - item.start - reach);
      const isThere = index < bars.count && item.start + bars.start[index] <= time + reach;
      if (isThere) return this.ofBar(row, item, kind, index);
    }
    return null;
  }

  /** The nearest that starts after this time, or with a `direction` of -1 before it. */
  next(row, time, direction) {
    const nearest = (count, startOf) =>
      direction > 0
        ? firstIndex(count, (index) => startOf(index) > time)
        : firstIndex(count, (index) => startOf(index) >= time) - 1;
    const { items } = row;
    if (row.kind !== "pipe") {
      const item = items[nearest(items.length, (index) => items[index].start)];
      return item ? this.ofItem(row, item) : null;
    }
    const picks = this.stuck(row);
    for (const run of items) {
      for (const [kind, bars] of Object.entries(barsOf(run.layout, row.track) ?? {})) {
        const index = nearest(bars.count, (at) => run.start + bars.start[at]);
        if (index >= 0 && index < bars.count) picks.push(this.ofBar(row, run, kind, index));
      }
    }
    const ahead = picks.filter((pick) => (pick.start - time) * direction > 0);
    return ahead.sort((a, b) => (a.start - b.start) * direction)[0] ?? null;
  }

  ofItem(row, item) {
    const { start, end } = item;
    if (row.kind === "tasks") return { row, start, end, task: item, lines: [item.name, ...item.facts, item.at] };
    if (row.kind === "core") return { row, start, end, task: item.task, lines: [this.where(item)] };
    const step = this.data.steps[item.step];
    return this.ofStep(row, this.data.runs[item.run], step, step.name, start, end);
  }

  ofBar(row, run, kind, index) {
    const bars = barsOf(run.layout, row.track)[kind];
    const step = this.data.steps[bars.step[index]];
    const title = kind === "waits" ? `idle: ${step.waiting}` : step.name;
    return this.ofStep(row, run, step, title, run.start + bars.start[index], run.start + bars.end[index]);
  }

  /** The waits on a pipe's row that never end. */
  stuck(row) {
    return (row.kind === "pipe" ? row.core.hung : []).flatMap((run) =>
      run.layout.stuck
        .filter(([track]) => track === row.track)
        .map(([, number, since]) => {
          const step = this.data.steps[number];
          const pick = this.ofStep(row, run, step, `${step.waiting}, for ever`, run.start + since, this.limit);
          return { ...pick, endless: true };
        }),
    );
  }

  ofStep(row, run, step, title, start, end) {
    return { row, start, end, step, lines: [title, this.inspector.nameOf(step), ...step.facts, this.where(run)] };
  }

  where(run) {
    return `${run.task.name}, block ${run.block}, on ${run.core.name}`;
  }

  /** The lines of a pick's tooltip. */
  describe({ start, end, lines, endless }) {
    const from = `from cycle ${start.toLocaleString("en")}`;
    const microseconds = ((end - start) / this.data.megahertz).toPrecision(3);
    return [...lines, endless ? from : `${counted(end - start, "cycle")} (${microseconds} µs) ${from}`];
  }
}
