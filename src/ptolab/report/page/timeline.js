// The zoomable timeline. The canvas is as large as its window, and paints only the rows and the times in view.

const LABELS = 96; // the width of the column of names
const MOST_ARROWS = 250; // beyond this they only hide the ops
const CORES_OPEN = 6; // with more cores than this, only the first starts open
const NARROWEST = 20; // cycles

class Timeline {
  constructor(section, data, tooltip, inspector) {
    Object.assign(this, { section, data, tooltip, inspector, marks: [], selected: null, pending: false });
    this.canvas = section.querySelector("canvas");
    this.scroller = section.querySelector(".scroller");
    linkCores(data);
    data.cores.forEach((core, index) => {
      core.open = !index || data.cores.length <= CORES_OPEN;
      core.hung = core.runs.filter((run) => run.layout.stuck.length);
    });
    // A wait that never ends needs some room to be seen.
    this.limit = Math.max(data.cycles * (data.cores.some((core) => core.hung.length) ? 1.3 : 1.01), NARROWEST);
    this.everyRow = rowsOf(data);
    [this.from, this.to] = [0, this.limit];
    this.arrange();
    this.listen();
  }

  control(name) {
    return this.section.querySelector(`[name="${name}"]`);
  }

  arrange() {
    this.rows = this.everyRow.filter((row) => row.kind !== "pipe" || row.core.open);
    this.rows.forEach((row, index) => {
      if (row.core) row.core.rows[row.track ?? "own"] = index;
    });
    this.canvas.parentNode.style.height = `${AXIS + this.rows.length * ROW + 4}px`;
    this.control("pipes").textContent = this.data.cores.every((core) => core.open) ? "no pipes" : "all pipes";
    this.redraw();
  }

  /** Where a core's track is on the canvas, or the core itself if it is closed. */
  y(core, track) {
    return AXIS + core.rows[core.open ? track : "own"] * ROW - this.scroller.scrollTop;
  }

  view(from, to) {
    const span = Math.min(Math.max(to - from, NARROWEST), this.limit);
    this.from = Math.min(Math.max((from + to - span) / 2, 0), this.limit - span);
    this.to = this.from + span;
    this.redraw();
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    const allowed = Math.max(factor, NARROWEST / (this.to - this.from));
    this.view(centre - (centre - this.from) * allowed, centre + (this.to - centre) * allowed);
  }

  pan(fraction) {
    const shift = (this.to - this.from) * fraction;
    this.view(this.from + shift, this.to + shift);
  }

  focus(start, end, margin) {
    this.view(start - (end - start) * margin, end + (end - start) * margin);
  }

  showFinding(number) {
    this.marks = this.data.marks[number].map((mark) => ({ ...mark, core: this.data.runs[mark.run].core }));
    if (this.data.cores.length > CORES_OPEN) for (const core of this.data.cores) core.open = false;
    for (const { core } of this.marks) core.open = true;
    this.arrange();
    this.focus(Math.min(...this.marks.map((m) => m.start)), Math.max(...this.marks.map((m) => m.end)), 1.5);
    const ys = this.marks.map(({ core, track }) => this.y(core, track));
    const centred = (Math.min(...ys) + Math.max(...ys) - this.scroller.clientHeight) / 2;
    this.scroller.scrollTop += Math.min(centred, Math.min(...ys) - AXIS - 2 * ROW);
  }

  showTask(task) {
    this.selected = { ...task, row: this.rows.find((row) => row.kind === "tasks" && row.items.includes(task)) };
    this.scroller.scrollTop = Math.max(this.rows.indexOf(this.selected.row) - 1, 0) * ROW;
    this.focus(task.start, task.end, 0.3);
    this.section.scrollIntoView({ block: "nearest" });
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.pending = false;
    const { canvas, scroller, from, to } = this;
    const [width, height] = [scroller.clientWidth, scroller.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle" });
    const paint = new Painter(context, this.data, { left: LABELS, width, from, to });
    const { theme } = paint;
    const rows = this.rows
      .map((row, index) => [row, AXIS + index * ROW - scroller.scrollTop])
      .filter(([, y]) => y > AXIS - ROW && y < height);

    for (const time of paint.ticks()) paint.fill(theme.rule, paint.x(time), 0, 1, height, 0.6);
    for (const [row, y] of rows) paint.row(row, y);
    if (this.control("arrows").checked) this.drawArrows(paint, rows);
    if (this.control("critical").checked) this.drawCriticalPath(paint);
    this.drawMarks(paint);

    paint.fill(theme.sunken, 0, 0, LABELS - 1, height);
    for (const [row, y] of rows) {
      const name = row.kind === "core" ? `${row.core.open ? "▾" : "▸"} ${row.name}` : row.name;
      const isPipe = row.kind === "pipe";
      if (!isPipe && row.name) paint.fill(theme.rule, 0, y, width, 1);
      paint.text(isPipe ? theme.quiet : theme.ink, name, isPipe ? 28 : 8, y + ROW / 2);
    }
    paint.fill(theme.sunken, 0, 0, width, AXIS);
    paint.text(theme.quiet, "cycles", 8, AXIS / 2);
    for (const time of paint.ticks()) {
      const [text, x] = [time.toLocaleString("en"), paint.x(time) + 3];
      if (x + context.measureText(text).width < width) paint.text(theme.quiet, text, x, AXIS / 2);
    }
  }

  drawArrows(paint, rows) {
    const arrows = [];
    const cores = new Set(rows.filter(([row]) => row.kind === "pipe").map(([row]) => row.core));
    for (const core of cores) {
      for (const run of paint.visible(core.runs)) {
        for (const [source, start, dest, end] of run.layout.arrows) {
          if (run.start + end < this.from || run.start + start > this.to) continue;
          arrows.push([run.start + start, this.y(core, source), run.start + end, this.y(core, dest)]);
          if (arrows.length > MOST_ARROWS) return;
        }
        for (const [sender, source, start, dest, end] of run.links) {
          if (end < this.from || start > this.to) continue;
          arrows.push([start, this.y(this.data.runs[sender].core, source), end, this.y(core, dest)]);
          if (arrows.length > MOST_ARROWS) return;
        }
      }
    }
    for (const arrow of arrows) paint.arrow(...arrow);
  }

  drawCriticalPath(paint) {
    this.critical ??= this.data.critical.map(([run, track, start, end]) => ({ run, track, start, end }));
    for (const { run, track, start, end } of paint.visible(this.critical)) {
      const [x, width] = paint.extent(start, end);
      paint.fill(paint.theme.error, x, this.y(this.data.runs[run].core, track) + ROW - 4, width, 4);
    }
  }

  drawMarks(paint) {
    const inView = ({ start, end }) => end >= this.from && start <= this.to;
    const { selected } = this;
    const marks = this.marks.filter(inView);
    if (selected && inView(selected) && this.rows.includes(selected.row)) {
      const y = AXIS + this.rows.indexOf(selected.row) * ROW - this.scroller.scrollTop;
      paint.outline(paint.theme.ink, selected.start, selected.end, y);
    }
    for (const { core, track, start, end } of marks) paint.outline(paint.theme.error, start, end, this.y(core, track));
    for (const { core, track, end, pin } of marks) paint.pin(String(pin), end, this.y(core, track));
  }

  timeAt(event) {
    return this.from + ((event.offsetX - LABELS) / (this.canvas.clientWidth - LABELS)) * (this.to - this.from);
  }

  rowAt(event) {
    return event.offsetY < AXIS ? null : this.rows[Math.floor((event.offsetY - AXIS + this.scroller.scrollTop) / ROW)];
  }

  /** What is under the pointer, or within two pixels of it: its row, its times, its step if any, and a description. */
  hit(event) {
    const row = this.rowAt(event);
    if (!row || event.offsetX < LABELS) return null;
    const time = this.timeAt(event);
    const slack = (2 * (this.to - this.from)) / this.canvas.clientWidth;
    const item = row.items[firstIndex(row.items.length, (index) => row.items[index].end >= time)];
    if (!item || item.start > time + slack) return null;
    const { start, end } = item;
    if (row.kind === "tasks") return { row, start, end, lines: [item.name, counted(item.blocks, "block"), item.at] };
    const where = `${item.task.name}, block ${item.block}, on ${row.core.name}`;
    if (row.kind === "core") return { row, start, end, lines: [where] };
    const tracks = barsOf(item.layout, row.track);
    for (const [kind, reach] of tracks ? [["work", 0], ["sync", slack], ["waits", 0], ["work", slack]] : []) {
      const bars = tracks[kind];
      const index = bars.firstAfter(time - start - reach);
      if (index < bars.count && start + bars.start[index] <= time + reach) {
        const step = this.data.steps[bars.step[index]];
        const title = kind === "waits" ? `idle: ${step.waiting}` : step.name;
        const lines = [title, this.inspector.nameOf(step), ...step.facts, where];
        return { row, start: start + bars.start[index], end: start + bars.end[index], step, lines };
      }
    }
    return null;
  }

  hover(event) {
    const hit = this.hit(event);
    const opens = event.offsetX < LABELS && this.rowAt(event)?.core;
    this.canvas.style.cursor = hit || opens ? "pointer" : "grab";
    if (!hit) return this.tooltip.hide();
    const length = hit.end - hit.start;
    const microseconds = (length / this.data.megahertz).toPrecision(3);
    const when = `${counted(length, "cycle")} (${microseconds} µs) from ${hit.start.toLocaleString("en")}`;
    return this.tooltip.show(event, [...hit.lines, when]);
  }

  click(event) {
    const core = event.offsetX < LABELS && this.rowAt(event)?.core;
    if (core) core.open = !core.open;
    else this.selected = this.hit(event);
    if (!core && this.selected?.step) this.inspector.show(this.selected.step);
    this.arrange();
  }

  listen() {
    const { canvas, data } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, y: event.clientY, moved: 0 };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event);
      const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
      drag = { x: event.clientX, y: event.clientY, moved: drag.moved + Math.hypot(dx, dy) };
      this.tooltip.hide();
      this.scroller.scrollTop += dy;
      return this.pan(dx / (canvas.clientWidth - LABELS));
    };
    canvas.onpointerup = (event) => {
      if (drag?.moved < 4) this.click(event);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => this.tooltip.hide();
    canvas.ondblclick = () => this.selected && this.focus(this.selected.start, this.selected.end, 0.1);
    canvas.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(Math.tanh(event.deltaY / 60) / 2), this.timeAt(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
    };
    const actions = {
      in: () => this.zoom(0.5),
      out: () => this.zoom(2),
      fit: () => this.view(0, this.limit),
      arrows: () => this.redraw(),
      critical: () => this.redraw(),
      pipes: () => {
        const open = !data.cores.every((core) => core.open);
        for (const core of data.cores) core.open = open;
        this.arrange();
      },
    };
    for (const [name, action] of Object.entries(actions)) this.control(name).onclick = action;
    const keys = { w: actions.in, s: actions.out, f: actions.fit, a: () => this.pan(-0.2), d: () => this.pan(0.2) };
    this.section.onkeydown = (event) => event.ctrlKey || event.metaKey || keys[event.key]?.();
    this.scroller.onscroll = () => this.redraw();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
  }
}
