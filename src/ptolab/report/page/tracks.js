// The rows of the timeline, and how each is painted. The cost of a frame depends on the pixels, not on the ops.

const TRACK_COLOURS = {
  S: "#9aa5b8", V: "#5fc08b", M: "#b18ae8", MTE1: "#4cc3d0", MTE2: "#5b9bf0", MTE3: "#f0a04b", FIX: "#d9c04a",
  DMA: "#e68fbd",
};
const FLOW_ORDER = ["MTE2", "MTE1", "M", "V", "FIX", "MTE3", "DMA", "S"]; // as data goes through a core
const ROW = 20;
const TICKS = 22; // the height of the numbers at the top
const AXIS = TICKS + ROW + 2; // with the critical path below them, which does not scroll
const BAR_INK = "#10151f";
const LETTER = 6.2; // the width of one, roughly

/** Intervals in rising order that do not overlap. */
class Bars {
  constructor({ step, start, length }) {
    this.step = step;
    this.count = step.length;
    this.start = new Float64Array(this.count);
    this.end = new Float64Array(this.count);
    this.before = new Float64Array(this.count + 1); // the total length of those before
    for (let index = 0, time = 0; index < this.count; index++) {
      time += start[index];
      this.start[index] = time;
      this.end[index] = time + length[index];
      this.before[index + 1] = this.before[index] + length[index];
    }
  }

  firstAfter(time) {
    return firstIndex(this.count, (index) => this.end[index] > time);
  }

  coveredUntil(time) {
    const index = this.firstAfter(time);
    return this.before[index] + (index < this.count ? Math.max(time - this.start[index], 0) : 0);
  }
}

function barsOf(layout, track) {
  const columns = layout.tracks[track];
  if (!columns) return null;
  columns.bars ??= { work: new Bars(columns.work), waits: new Bars(columns.waits), sync: new Bars(columns.sync) };
  return columns.bars;
}

/** Each row has `items`, which are tasks or runs, in the order of time. A core's pipes follow it if it is open. */
function rowsOf(data) {
  const rows = [];
  const devices = [...new Set(data.cores.map((core) => core.device))];
  const showsTasks = data.tasks.length > 1;
  for (const device of devices) {
    const prefix = devices.length > 1 ? `d${device} ` : "";
    const lanes = [];
    for (const task of showsTasks ? data.tasks : []) {
      if (task.device === device && task.row !== null) (lanes[task.row] ??= []).push(task);
    }
    lanes.forEach((items, lane) => rows.push({ kind: "tasks", name: lane ? "" : `${prefix}tasks`, items }));
    for (const core of data.cores.filter((core) => core.device === device)) {
      rows.push({ kind: "core", name: prefix + core.name, core, items: core.runs });
      for (const track of core.tracks) {
        rows.push({ kind: "pipe", name: data.tracks[track], core, track, items: core.runs });
      }
    }
  }
  for (const { items } of rows) items.sort((a, b) => a.start - b.start || a.end - b.end);
  return rows;
}

function criticalRowOf(data) {
  const items = data.critical.map(([run, track, step, start, end]) => ({ run, track, step, start, end }));
  return { kind: "critical", name: "critical path", items };
}

/** Gives each core its runs, and the tracks on which something can be seen. */
function linkCores(data) {
  for (const core of data.cores) Object.assign(core, { runs: [], rows: {} });
  for (const run of data.runs) {
    Object.assign(run, { core: data.cores[run.core], task: data.tasks[run.task], layout: data.layouts[run.layout] });
    run.core.runs.push(run);
  }
  for (const core of data.cores) {
    const used = new Set(core.runs.flatMap((run) => Object.keys(run.layout.tracks).map(Number)));
    core.tracks = FLOW_ORDER.map((name) => data.tracks.indexOf(name)).filter((track) => used.has(track));
  }
}

/** One frame: `left` to `width` in pixels shows the cycles `from` to `to`. */
class Painter {
  constructor(context, data, { left, width, from, to }) {
    Object.assign(this, { context, data, left, width, from, to });
    this.scale = (width - left) / (to - from);
    const style = getComputedStyle(context.canvas);
    const names = ["card", "sunken", "rule", "ink", "quiet", "error", "warning", "note"];
    this.theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  }

  x(time) {
    return this.left + (time - this.from) * this.scale;
  }

  /** The left edge and the width of an interval, cut to just beyond the canvas. */
  extent(start, end) {
    const x = Math.max(this.x(start), this.left - 4);
    return [x, Math.max(Math.min(this.x(end), this.width + 4) - x, 1)];
  }

  fill(colour, x, y, width, height, alpha = 1) {
    const { context } = this;
    context.fillStyle = colour;
    context.globalAlpha = alpha;
    context.fillRect(x, y, width, height);
    context.globalAlpha = 1;
  }

  text(colour, text, x, y) {
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }

  bar(colour, name, start, end, y, alpha = 1) {
    const [x, width] = this.extent(start, end);
    this.fill(colour, x, y + 2, width > 3 ? width - 1 : width, ROW - 4, alpha);
    const shown = shortened(name, Math.floor((width - 8) / LETTER));
    if (shown) this.text(alpha < 1 ? this.theme.ink : BAR_INK, shown, Math.max(x, this.left) + 4, y + ROW / 2);
  }

  /** The items in view. Of those that end within the same pixel, only the first. */
  *visible(items) {
    const after = (time) => firstIndex(items.length, (index) => items[index].end >= time);
    for (let index = after(this.from); index < items.length && items[index].start <= this.to; ) {
      yield items[index];
      index = Math.max(index + 1, after(items[index].start + 1 / this.scale));
    }
  }

  row(row, y) {
    for (const item of this.visible(row.items)) {
      if (row.kind === "pipe") {
        this.pipe(item, row.track, y);
      } else if (row.kind === "critical") {
        this.bar(TRACK_COLOURS[this.data.tracks[item.track]], this.data.steps[item.step].name, item.start, item.end, y);
      } else if (row.kind === "tasks") {
        this.bar(colourOf(item.name), item.name, item.start, item.end, y);
      } else {
        const name = item.task.name + (item.task.blocks > 1 ? ` [${item.block}]` : "");
        const colour = this.data.tasks.length > 1 ? colourOf(item.task.name) : TRACK_COLOURS.S;
        this.bar(colour, name, item.start, item.end, y, 0.4);
      }
    }
    for (const run of row.kind === "pipe" ? row.core.hung : []) {
      for (const [track, step, since] of run.layout.stuck) {
        const name = `${this.data.steps[step].waiting}, for ever`;
        if (track === row.track) this.bar(this.theme.error, name, run.start + since, Infinity, y, 0.25);
      }
    }
  }

  pipe(run, track, y) {
    const bars = barsOf(run.layout, track);
    if (!bars) return;
    const colour = TRACK_COLOURS[this.data.tracks[track]];
    const thin = (start, end) => {
      const [x, width] = this.extent(start, end);
      this.fill(this.theme.quiet, x, y + ROW / 2 - 1, width, 2, 0.45);
    };
    const tick = (start) => this.fill(this.theme.ink, this.x(start), y + ROW - 7, 1, 6, 0.6);
    const op = (start, end, step) => this.bar(colour, this.data.steps[step].name, start, end, y);
    this.each(run, bars.waits, 3, thin);
    if (!this.each(run, bars.work, 2, op)) this.load(run, bars.work, colour, y);
    this.each(run, bars.sync, 12, tick);
  }

  /** Paints the bars in view, if there are `room` pixels for each, and says whether it did. */
  each(run, bars, room, paint) {
    const first = bars.firstAfter(this.from - run.start);
    const stop = Math.min(bars.firstAfter(this.to - run.start) + 1, bars.count);
    if (stop - first > 1 && (stop - first) * room > this.extent(run.start, run.end)[1]) return false;
    for (let index = first; index < stop && run.start + bars.start[index] <= this.to; index++) {
      paint(run.start + bars.start[index], run.start + bars.end[index], bars.step[index]);
    }
    return true;
  }

  /** Where ops are too small to tell apart, the height of each column is how busy the pipe is. */
  load(run, bars, colour, y) {
    const [left, width] = this.extent(run.start, run.end);
    const covered = (x) => bars.coveredUntil(this.from + (x - this.left) / this.scale - run.start);
    this.context.fillStyle = colour;
    for (let x = Math.floor(left), before = covered(x); x < left + width; x++) {
      const after = covered(x + 1);
      const height = Math.ceil((after - before) * this.scale * (ROW - 4) - 1e-6);
      if (height > 0) this.context.fillRect(x, y + ROW - 2 - height, 1, height);
      before = after;
    }
  }

  arrow(start, fromY, end, toY) {
    const { context } = this;
    const down = Math.sign(toY - fromY);
    const [x1, y1, x2, y2] = [this.x(start), fromY + ROW / 2, this.x(end), toY + ROW / 2 - down * 4];
    const angle = Math.atan2(y2 - y1, x2 - x1);
    context.strokeStyle = this.theme.ink;
    context.globalAlpha = 0.55;
    context.beginPath();
    context.moveTo(x1, y1);
    context.lineTo(x2, y2);
    for (const side of [-0.5, 0.5]) {
      context.moveTo(x2 - 6 * Math.cos(angle + side), y2 - 6 * Math.sin(angle + side));
      context.lineTo(x2, y2);
    }
    context.stroke();
    context.globalAlpha = 1;
  }

  outline(colour, start, end, y) {
    const [x, width] = this.extent(start, end);
    Object.assign(this.context, { strokeStyle: colour, lineWidth: 2 });
    this.context.strokeRect(x, y + 1, width, ROW - 2);
    this.context.lineWidth = 1;
  }

  /** The number that an op has in its finding, at its top right corner. */
  pin(colour, number, end, y) {
    const { context } = this;
    const x = Math.min(this.x(end), this.width - 10);
    context.fillStyle = colour;
    context.beginPath();
    context.arc(x, y + 1, 8, 0, 2 * Math.PI);
    context.fill();
    this.text(this.theme.card, number, x - context.measureText(number).width / 2, y + 1.5);
  }

  /** Round numbers of cycles, about 110 pixels apart. */
  *ticks() {
    const least = Math.max(110 / this.scale, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    for (let time = Math.max(Math.ceil(this.from / step), 0) * step; time <= this.to; time += step) yield time;
  }
}
