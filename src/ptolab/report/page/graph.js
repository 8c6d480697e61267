// Draws a directed graph in columns, from left to right: the tasks of a program, and who waits for whom in a hang.

const TEXT_LINE = 14;
const MARGIN = 12;

/** Each node's column: one beyond all that lead to it, leaving out the edges that close a cycle. */
function columnsOf(count, edges) {
  const next = Array.from({ length: count }, () => []);
  for (const [source, dest] of edges) next[source].push(dest);
  const order = [];
  const seen = new Set();
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    next[node].forEach(visit);
    order.push(node);
  };
  // Tasks only lead to later ones, so starting from the last keeps the recursion shallow.
  for (let node = count - 1; node >= 0; node--) visit(node);
  const columns = new Array(count).fill(0);
  const placed = new Set();
  for (const node of order.reverse()) {
    placed.add(node);
    for (const dest of next[node]) if (!placed.has(dest)) columns[dest] = Math.max(columns[dest], columns[node] + 1);
  }
  return columns;
}

/** Puts each node as near to the height of those that lead to it as there is room for. */
function placeNodes(nodes, edges, box) {
  const layers = [];
  const before = nodes.map(() => []);
  for (const [source, dest] of edges) before[dest].push(nodes[source]);
  columnsOf(nodes.length, edges).forEach((column, index) => (layers[column] ??= []).push(index));
  layers.forEach((layer, column) => {
    const wishes = layer.map((index) => {
      const heights = before[index].map((node) => node.y).filter((y) => y !== undefined);
      return [heights.length ? Math.min(...heights) : 0, index];
    });
    let free = MARGIN;
    for (const [wish, index] of wishes.sort((a, b) => a[0] - b[0])) {
      Object.assign(nodes[index], { x: MARGIN + column * (box.width + box.across), y: Math.max(wish, free) });
      free = nodes[index].y + box.height + box.down;
    }
  });
}

/** A curve, and its middle. One that goes backwards passes below the boxes. */
function curveBetween(from, to, box) {
  if (to.x > from.x) {
    const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x, to.y + box.height / 2];
    const bend = box.across / 2;
    return [`M${x1},${y1} C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`, (x1 + x2) / 2, (y1 + y2) / 2 - 5];
  }
  const [x1, x2] = [from.x + box.width * 0.65, to.x + box.width * 0.35];
  const [y1, y2] = [from.y + box.height, to.y + box.height];
  const low = Math.max(y1, y2) + 40;
  return [`M${x1},${y1} C${x1},${low} ${x2},${low} ${x2},${y2}`, (x1 + x2) / 2, (y1 + y2 + 6 * low) / 8 + 4];
}

/** A node has `lines` of text, a `colour`, the `tip` to show and what to do on a `click`. An edge may have a label. */
function drawGraph(section, nodes, edges, box, tooltip) {
  placeNodes(nodes, edges, box);
  const head = `${section.id}-head`;
  const marker = svg("marker", { id: head, refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto" });
  marker.setAttribute("markerUnits", "userSpaceOnUse");
  marker.append(svg("path", { d: "M0,0 L8,4 L0,8z" }));
  const touching = nodes.map(() => []);
  const labels = [];
  const paths = edges.map(([source, dest, label]) => {
    const [d, x, y] = curveBetween(nodes[source], nodes[dest], box);
    const path = svg("path", { class: "edge", d, "marker-end": `url(#${head})` });
    if (label) labels.push(svg("text", { class: "edge-label", x, y }, [label]));
    touching[source].push(path);
    touching[dest].push(path);
    return path;
  });
  const boxes = nodes.map((node, index) => {
    const texts = node.lines.map((line, number) =>
      svg("text", { x: 7, y: (number + 1) * TEXT_LINE + 2 }, [shortened(line, Math.floor(box.width / LETTER) - 3)]),
    );
    const shape = svg("rect", { width: box.width, height: box.height, rx: 5 });
    const group = svg("g", { class: "node", transform: `translate(${node.x},${node.y})` }, [shape, ...texts]);
    if (node.colour) group.style.setProperty("--fill", node.colour);
    group.onpointerenter = () => touching[index].forEach((path) => path.classList.add("lit"));
    group.onpointerleave = () => touching[index].forEach((path) => path.classList.remove("lit"));
    group.onclick = node.click;
    tooltip.attach(group, node.tip);
    return group;
  });
  const width = largest(nodes.map((node) => node.x)) + box.width + MARGIN;
  const height = largest(nodes.map((node) => node.y)) + box.height + box.down;
  section.querySelector(".graph").append(svg("svg", { width, height }, [marker, ...paths, ...boxes, ...labels]));
  section.hidden = false;
}

function drawTasks(section, data, timeline, tooltip) {
  const tasks = data.tasks.filter((task) => task.after);
  const nodes = tasks.map((task) => {
    const size = task.blocks ? `${counted(task.blocks, "block")}, ${counted(task.end - task.start, "cycle")}` : "";
    return {
      lines: [task.name, size],
      colour: task.blocks ? colourOf(task.name) : null,
      tip: [task.name, size, `on device ${task.device}`, task.at],
      click: () => task.blocks && timeline.showTask(task),
    };
  });
  const edges = tasks.flatMap((task, index) => task.after.map((earlier) => [earlier, index]));
  drawGraph(section, nodes, edges, { width: 170, height: 38, across: 36, down: 10 }, tooltip);
  if (tasks.length < data.tasks.length) {
    section.append(html("p", { class: "hint" }, [`The first ${tasks.length} of ${data.tasks.length} tasks.`]));
  }
}

function drawHang(section, { nodes, edges }, inspector, tooltip) {
  const boxes = nodes.map((node) => ({
    lines: [node.title, ...node.lines],
    colour: node.line ? "var(--error)" : null,
    tip: [node.title, ...node.lines],
    click: () => node.line && inspector.show(node),
  }));
  const height = largest(boxes.map((box) => box.lines.length)) * TEXT_LINE + 10;
  drawGraph(section, boxes, edges, { width: 190, height, across: 130, down: 44 }, tooltip);
}
