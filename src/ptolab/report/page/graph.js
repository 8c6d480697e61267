// Two directed graphs: the tasks of a program from the top down, and who waits for whom in a hang.

const TEXT_LINE = 14;
const MARGIN = 12;
const SCROLL_BAR = 16;

/** Each task's layer: below all that it follows. Edges lead to higher numbers, and are sorted by them. */
function layersOf(count, edges) {
  const layers = new Array(count).fill(0);
  const sources = new Array(count).fill(0);
  const next = Array.from({ length: count }, () => []);
  for (const [source, dest] of edges) {
    layers[dest] = Math.max(layers[dest], layers[source] + 1);
    sources[dest]++;
    next[source].push(dest);
  }
  // A node that feeds only far-off ones moves down to them, if that shortens the edges on the whole.
  for (let node = count - 1; node >= 0; node--) {
    const ahead = next[node].map((dest) => layers[dest]);
    if (ahead.length && ahead.length >= sources[node]) layers[node] = Math.min(...ahead) - 1;
  }
  return layers;
}

/** Puts each node as near below those that lead to it as it can. A layer that is too wide takes more rows. */
function placeInLayers(nodes, edges, box) {
  const layers = [];
  const before = nodes.map(() => []);
  for (const [source, dest] of edges) before[dest].push(nodes[source]);
  layersOf(nodes.length, edges).forEach((layer, index) => (layers[layer] ??= []).push(index));
  const pitch = box.width + box.across;
  const slots = Math.max(Math.floor((box.room - 2 * MARGIN + box.across) / pitch), 1);
  let y = MARGIN;
  for (const layer of layers.filter(Boolean)) {
    const wishes = layer.map((index) => {
      const above = before[index].map((node) => node.slot).filter((slot) => slot !== undefined);
      return [above.length ? Math.min(...above) : 0, index];
    });
    wishes.sort((a, b) => a[0] - b[0]);
    for (let first = 0; first < wishes.length; first += slots, y += box.height + box.down) {
      let free = 0;
      wishes.slice(first, first + slots).forEach(([wish, index], place, row) => {
        const slot = Math.min(Math.max(wish, free), slots - (row.length - place));
        Object.assign(nodes[index], { slot, x: MARGIN + slot * pitch, y });
        free = slot + 1;
      });
    }
  }
}

function downLayers(from, to, box) {
  const [x1, y1, x2, y2] = [from.x + box.width / 2, from.y + box.height, to.x + box.width / 2, to.y];
  const bend = box.down * 0.8;
  return [`M${x1},${y1} C${x1},${y1 + bend} ${x2},${y2 - bend} ${x2},${y2}`];
}

/** To and fro along the rows, each node next to one that it waits for where that can be. */
function placeInRows(nodes, edges, box) {
  const order = new Set();
  const visit = (node) => {
    if (order.has(node)) return;
    order.add(node);
    for (const [source, dest] of edges) if (source === node) visit(dest);
  };
  nodes.forEach((_, node) => edges.some(([, dest]) => dest === node) || visit(node));
  nodes.forEach((_, node) => visit(node));
  const columns = nodes.length <= 3 ? 2 : Math.min(Math.ceil(nodes.length / 2), 4);
  [...order].forEach((node, index) => {
    const row = Math.floor(index / columns);
    const column = row % 2 ? columns - 1 - (index % columns) : index % columns;
    const [x, y] = [column * (box.width + box.across), row * (box.height + box.down)];
    Object.assign(nodes[node], { x: MARGIN + x, y: 2 * MARGIN + y });
  });
}

/** An arc from rim to rim, and its middle. It bends to its left, so that two which are opposed do not meet. */
function arcBetween(from, to, box) {
  const [a, b] = [from, to].map(({ x, y }) => [x + box.width / 2, y + box.height / 2]);
  if (from === to) {
    const [x, y] = [a[0], from.y + box.height];
    return [`M${x + 20},${y} C${x + 30},${y + 28} ${x - 30},${y + 28} ${x - 20},${y}`, x, y + 33];
  }
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const passesOver = Math.abs(dx) > 1.5 * (box.width + box.across) || Math.abs(dy) > 1.5 * (box.height + box.down);
  const bend = (passesOver ? (dy ? 60 : -110) * (Math.sign(dx) || 1) : 18) / Math.hypot(dx, dy);
  const via = [(a[0] + b[0]) / 2 + dy * bend, (a[1] + b[1]) / 2 - dx * bend];
  const [[x1, y1], [x2, y2]] = [a, b].map(([x, y]) => {
    const part = Math.min(box.width / 2 / Math.abs(via[0] - x), box.height / 2 / Math.abs(via[1] - y));
    return [x + (via[0] - x) * part, y + (via[1] - y) * part];
  });
  const middle = [(x1 + x2 + 2 * via[0]) / 4, (y1 + y2 + 2 * via[1]) / 4 + ((dx || dy) > 0 ? -5 : 12)];
  return [`M${x1},${y1} Q${via} ${x2},${y2}`, ...middle];
}

/** A node has `lines` of text, a `colour`, the `tip` to show and what to do on a `click`. An edge may have a label. */
function drawGraph(section, nodes, edges, box, tooltip) {
  box.place(nodes, edges, box);
  const head = `${section.id}-head`;
  const marker = svg("marker", { id: head, refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto" });
  marker.setAttribute("markerUnits", "userSpaceOnUse");
  marker.append(svg("path", { d: "M0,0 L8,4 L0,8z" }));
  const touching = nodes.map(() => []);
  const labels = [];
  const paths = edges.map(([source, dest, label]) => {
    const [d, x, y] = box.curve(nodes[source], nodes[dest], box);
    const path = svg("path", { class: "edge", d, "marker-end": `url(#${head})` });
    if (label) labels.push(svg("text", { class: "edge-label", x, y }, [label]));
    touching[source].push(path);
    touching[dest].push(path);
    return path;
  });
  const boxes = nodes.map((node, index) => {
    const texts = node.lines.map((line, number) =>
      svg("text", { x: 7, y: (number + 1) * TEXT_LINE + 2 }, [shortened(line, Math.floor(box.width / LETTER) - 5)]),
    );
    const shape = svg("rect", { width: box.width, height: box.height, rx: 5 });
    const group = svg("g", { class: "node", transform: `translate(${node.x},${node.y})` }, [shape, ...texts]);
    group.classList.toggle("critical", Boolean(node.critical));
    if (node.colour) group.style.setProperty("--fill", node.colour);
    group.onpointerenter = group.onfocus = () => touching[index].forEach((path) => path.classList.add("lit"));
    group.onpointerleave = group.onblur = () => touching[index].forEach((path) => path.classList.remove("lit"));
    if (node.click) activates(group, node.click);
    tooltip.attach(group, node.tip);
    return group;
  });
  const width = largest(nodes.map((node) => node.x)) + box.width + MARGIN;
  const height = largest(nodes.map((node) => node.y)) + box.height + box.down;
  const size = { width, height, viewBox: `0 0 ${width} ${height}` };
  section.querySelector(".graph").append(svg("svg", size, [marker, ...paths, ...boxes, ...labels]));
  section.hidden = false;
}

function drawTasks(section, data, timeline, tooltip) {
  // A task with no blocks and nothing before it, or nothing after it, only marks the start or the end.
  const known = data.tasks.filter((task) => task.after);
  const followed = new Set(known.flatMap((task) => task.after));
  const tasks = known.filter((task, index) => task.blocks || (task.after.length && followed.has(index)));
  const numbers = new Map(tasks.map((task, index) => [task, index]));
  const nodes = tasks.map((task) => {
    const size = task.blocks ? `${counted(task.blocks, "block")}, ${counted(task.end - task.start, "cycle")}` : "";
    return {
      lines: [task.name, size],
      colour: task.blocks ? colourOf(task.name) : null,
      critical: task.critical,
      tip: [task.name, ...task.facts, task.at],
      click: task.blocks && (() => timeline.showTask(task)),
    };
  });
  const edges = tasks.flatMap((task, index) => task.after.map((earlier) => [numbers.get(known[earlier]), index]));
  const shown = edges.filter(([source]) => source !== undefined);
  section.hidden = false;
  const room = section.querySelector(".graph").clientWidth - SCROLL_BAR;
  const box = { width: 170, height: 38, across: 12, down: 22, room, place: placeInLayers, curve: downLayers };
  drawGraph(section, nodes, shown, box, tooltip);
  if (known.length < data.tasks.length) {
    section.append(html("p", { class: "hint" }, [`The first ${known.length} of ${data.tasks.length} tasks.`]));
  }
}

function drawHang(section, { nodes, edges }, inspector, tooltip) {
  const boxes = nodes.map((node) => ({
    lines: [node.title, ...node.lines],
    colour: node.line ? "var(--error)" : null,
    tip: [node.title, ...node.lines],
    click: node.line && ((event) => inspector.show(node, event)),
  }));
  const height = largest(boxes.map((box) => box.lines.length)) * TEXT_LINE + 10;
  const box = { width: 200, height, across: 130, down: 56, place: placeInRows, curve: arcBetween };
  drawGraph(section, boxes, edges, box, tooltip);
}
