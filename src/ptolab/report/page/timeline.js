// The zoomable timeline. The canvas is as large as its window, and paints only the rows and the times in view.

const LABELS = 96; // the width of the column of names
const MOST_ARROWS = 250; // beyond this they only hide the ops
const CORES_OPEN = 6; // with more cores than this, only the first starts open
const NARROWEST = 20; // cycles

class Timeline {
  constructor(section, data, inspector) {
    Object.assign(this, { section, data, inspector, marks: [], selected: null, pending: false });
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
    this.criticalRow = criticalRowOf(data);
    this.picker = new Picker(data, inspector, this.limit);
    [this.from, this.to] = [0, this.limit];
    this.arrange();
    this.scroller.onscroll = () => this.redraw();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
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

  rowY(row) {
    return row === this.criticalRow ? TICKS : AXIS + this.rows.indexOf(row) * ROW - this.scroller.scrollTop;
  }

  rowAt(y) {
    if (y < AXIS) return y < TICKS ? null : this.criticalRow;
    return this.rows[Math.floor((y - AXIS + this.scroller.scrollTop) / ROW)];
  }

  toggle(core) {
    core.open = !core.open;
    this.arrange();
  }

  /** With many cores, only these stay open. */
  reveal(cores) {
    if (this.data.cores.length > CORES_OPEN) for (const core of this.data.cores) core.open = false;
    for (const core of cores) core.open = true;
    this.arrange();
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

  zoomToSelection() {
    if (this.selected) this.focus(this.selected.start, this.selected.end, 0.1);
  }

  /** Selects something, and pans and scrolls as little as it takes to see it. */
  select(pick) {
    this.selected = pick;
    const span = this.to - this.from;
    if (pick.start > this.to || pick.end < this.from) this.view(pick.start - span / 2, pick.start + span / 2);
    if (pick.row !== this.criticalRow) {
      const y = this.rowY(pick.row);
      this.scroller.scrollTop += Math.min(y - AXIS, 0) + Math.max(y + ROW - this.scroller.clientHeight, 0);
    }
    this.redraw();
  }

  /** Shows the source of an op, or the facts of a task. `point` is where the user is looking. */
  open(pick, point) {
    this.selected = pick;
    if (pick?.step) this.inspector.show(pick.step, point);
    else if (pick?.row.kind === "tasks") this.showCores(pick.task);
    if (pick?.task) this.inspector.showTask(pick.task, point);
    this.redraw();
  }

  showFinding(number) {
    const { severity, marks } = this.data.findings[number];
    this.marks = marks.map((mark) => ({ ...mark, severity, core: this.data.runs[mark.run].core }));
    this.reveal(this.marks.map((mark) => mark.core));
    this.focus(Math.min(...this.marks.map((m) => m.start)), Math.max(...this.marks.map((m) => m.end)), 1.5);
    const ys = this.marks.map(({ core, track }) => this.y(core, track));
    const centred = (Math.min(...ys) + Math.max(...ys) - this.scroller.clientHeight) / 2;
    this.scroller.scrollTop += Math.min(centred, Math.min(...ys) - AXIS - 2 * ROW);
  }

  showTask(task) {
    const row = this.rows.find((row) => row.kind === "tasks" && row.items.includes(task));
    this.selected = row ? this.picker.ofItem(row, task) : null;
    this.showCores(task);
    this.focus(task.start, task.end, 0.3);
    this.section.scrollIntoView({ block: "nearest" });
    this.inspector.showTask(task, { clientY: this.section.getBoundingClientRect().top });
  }

  /** Opens the pipes of a task's first core of the busiest kind, and scrolls to it. */
  showCores(task) {
    const cores = this.data.cores.filter((core) => core.runs.some((run) => run.task === task));
    const first = cores.find((core) => core.kind === task.kind) ?? cores[0];
    this.reveal([first]);
    this.scroller.scrollTop = Math.max(first.rows.own - 1, 0) * ROW;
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
    paint.row(this.criticalRow, TICKS);
    const { selected } = this;
    if (selected?.row === this.criticalRow) paint.outline(theme.ink, selected.start, selected.end, TICKS);
    paint.fill(theme.sunken, 0, 0, LABELS - 1, AXIS);
    paint.fill(theme.rule, 0, AXIS - 1, width, 1);
    paint.text(theme.ink, this.criticalRow.name, 8, TICKS + ROW / 2);
    paint.text(theme.quiet, "cycles", 8, TICKS / 2);
    for (const time of paint.ticks()) {
      const [text, x] = [time.toLocaleString("en"), paint.x(time) + 3];
      if (x + context.measureText(text).width < width) paint.text(theme.quiet, text, x, TICKS / 2);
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
    for (const { run, track, start, end } of paint.visible(this.criticalRow.items)) {
      const [x, width] = paint.extent(start, end);
      paint.fill(paint.theme.error, x, this.y(this.data.runs[run].core, track) + ROW - 4, width, 4);
    }
  }

  drawMarks(paint) {
    const inView = ({ start, end }) => end >= this.from && start <= this.to;
    const { selected } = this;
    const marks = this.marks.filter(inView);
    if (selected && inView(selected) && this.rows.includes(selected.row)) {
      paint.outline(paint.theme.ink, selected.start, selected.end, this.rowY(selected.row));
    }
    for (const { core, track, start, end, severity } of marks) {
      paint.outline(paint.theme[severity], start, end, this.y(core, track));
    }
    for (const { core, track, end, pin, severity } of marks) {
      paint.pin(paint.theme[severity], String(pin), end, this.y(core, track));
    }
  }
}
