// How the pointer, the keyboard and the buttons drive the timeline.

const CLICK_SLOP = 4; // pixels that the pointer may move in a click

class Controls {
  constructor(view, tooltip) {
    Object.assign(this, { view, tooltip, drag: null });
    this.listenToPointer();
    const { data } = view;
    const actions = {
      in: () => view.zoom(0.5),
      out: () => view.zoom(2),
      fit: () => view.view(0, view.limit),
      arrows: () => view.redraw(),
      critical: () => view.redraw(),
      pipes: () => {
        const open = !data.cores.every((core) => core.open);
        for (const core of data.cores) core.open = open;
        view.arrange();
      },
    };
    for (const [name, action] of Object.entries(actions)) view.control(name).onclick = action;
    this.listenToKeys(actions);
  }

  timeAt(event) {
    const { from, to, canvas } = this.view;
    return from + ((event.offsetX - LABELS) / (canvas.clientWidth - LABELS)) * (to - from);
  }

  /** What is under the pointer, or within two pixels of it. */
  pickAt(event) {
    const { view } = this;
    const row = view.rowAt(event.offsetY);
    const slack = (2 * (view.to - view.from)) / view.canvas.clientWidth;
    return row && event.offsetX >= LABELS ? view.picker.at(row, this.timeAt(event), slack) : null;
  }

  /** The core whose name is under the pointer. */
  coreAt(event) {
    return event.offsetX < LABELS ? this.view.rowAt(event.offsetY)?.core : null;
  }

  hover(event) {
    const pick = this.pickAt(event);
    this.view.canvas.style.cursor = pick || this.coreAt(event) ? "pointer" : "grab";
    if (pick) this.tooltip.show(event, this.view.picker.describe(pick));
    else this.tooltip.hide();
  }

  click(event) {
    const core = this.coreAt(event);
    if (core) this.view.toggle(core);
    else this.view.open(this.pickAt(event), event);
  }

  listenToPointer() {
    const { view } = this;
    const { canvas } = view;
    canvas.onpointerdown = (event) => {
      this.drag = { x: event.clientX, y: event.clientY, moved: 0 };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const { drag } = this;
      if (!drag) return this.hover(event);
      const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
      this.drag = { x: event.clientX, y: event.clientY, moved: drag.moved + Math.hypot(dx, dy) };
      this.tooltip.hide();
      view.scroller.scrollTop += dy;
      return view.pan(dx / (canvas.clientWidth - LABELS));
    };
    canvas.onpointerup = () => {
      this.isClick = this.drag?.moved < CLICK_SLOP;
      this.drag = null;
    };
    // The second click of a double click must leave the selection alone.
    canvas.onclick = (event) => this.isClick && (event.detail < 2 || this.coreAt(event)) && this.click(event);
    canvas.ondblclick = (event) => this.coreAt(event) || view.zoomToSelection();
    canvas.onpointercancel = () => (this.drag = null);
    canvas.onpointerleave = canvas.onblur = () => this.tooltip.hide();
    canvas.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(Math.tanh(event.deltaY / 60) / 2), this.timeAt(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
    };
  }

  listenToKeys(actions) {
    const { view } = this;
    const [left, right] = [() => view.pan(-0.2), () => view.pan(0.2)];
    const anywhere = { w: actions.in, "+": actions.in, "=": actions.in, s: actions.out, "-": actions.out };
    Object.assign(anywhere, { f: actions.fit, a: left, d: right, z: () => view.zoomToSelection() });
    const onCanvas = {
      ArrowLeft: (event) => (event.shiftKey ? left() : this.stepAlong(-1)),
      ArrowRight: (event) => (event.shiftKey ? right() : this.stepAlong(1)),
      ArrowUp: () => this.stepAcross(-1),
      ArrowDown: () => this.stepAcross(1),
      Enter: () => view.open(view.selected, this.pointAt(view.selected)),
      " ": () => view.selected?.row.core && view.toggle(view.selected.row.core),
    };
    view.section.onkeydown = (event) => {
      const action = anywhere[event.key] ?? (event.target === view.canvas ? onCanvas[event.key] : null);
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    };
  }

  /** Selects the next thing in the row. */
  stepAlong(direction) {
    const { selected, picker, rows, from } = this.view;
    this.select(picker.next(selected?.row ?? rows[0], selected?.start ?? from - 1, selected ? direction : 1));
  }

  /** Selects what the next row has at the same time, or else nearest to it. */
  stepAcross(direction) {
    const { selected, picker, from } = this.view;
    const rows = [this.view.criticalRow, ...this.view.rows];
    const time = selected?.start ?? from;
    let pick = null;
    for (let index = rows.indexOf(selected?.row) + direction; !pick && rows[index]; index += direction) {
      pick = picker.at(rows[index], time, 0) ?? picker.next(rows[index], time, 1) ?? picker.next(rows[index], time, -1);
    }
    this.select(pick);
  }

  select(pick) {
    if (!pick) return;
    this.view.select(pick);
    this.tooltip.show(this.pointAt(pick), this.view.picker.describe(pick));
  }

  /** Where a pick is in the window, in the form of a pointer event. */
  pointAt(pick) {
    const { canvas, from, to } = this.view;
    const box = canvas.getBoundingClientRect();
    const part = pick ? Math.max(pick.start - from, 0) / (to - from) : 0;
    const y = pick ? this.view.rowY(pick.row) : 0;
    return { clientX: box.left + LABELS + part * (box.width - LABELS), clientY: box.top + y + ROW / 2 };
  }
}
