// A map of each local buffer of one function, by address and by time, and a table of its tiles.

const MAP_HEIGHT = 110;
const MOST_SHARERS = 12; // in a tooltip

function hex(address) {
  return `0x${address.toString(16)}`;
}

function amount(bytes) {
  return bytes < 1024 ? `${bytes} B` : `${Number((bytes / 1024).toFixed(2))} KiB`;
}

function bytesUsed(extents) {
  let used = 0;
  let reached = 0;
  for (const [start, end] of [...extents].sort((a, b) => a[0] - b[0])) {
    used += Math.max(end - Math.max(start, reached), 0);
    reached = Math.max(reached, end);
  }
  return used;
}

/** The words for a tile's place, size and time. */
function factsOf({ extents, placed, first, last }) {
  const strided = extents.length > 1 ? `, strided in ${extents.length} runs` : "";
  return [
    placed ? `[${hex(extents[0][0])}, ${hex(extents.at(-1)[1])})` : "no address yet",
    amount(bytesUsed(extents)) + strided,
    `cycles ${first.toLocaleString("en")} to ${last.toLocaleString("en")}`,
  ];
}

class BufferMap {
  /** `top` is the address at the right edge, and `cycles` the time at the bottom. */
  constructor(buffer, { top, cycles, width }, inspector, tooltip) {
    Object.assign(this, { buffer, width, inspector, across: width / top, down: MAP_HEIGHT / cycles });
    this.shapes = new Map(buffer.tiles.map((tile) => [tile, this.shape(tile)]));
    this.rows = new Map(buffer.tiles.map((tile) => [tile, this.row(tile)]));
    this.summary = html("summary");
    const head = html("tr", {}, ["tile", "address", "size", "in use", "line"].map((name) => html("th", {}, [name])));
    const table = html("div", { class: "tile-list" }, [html("table", {}, [head, ...this.rows.values()])]);
    this.list = html("details", {}, [this.summary, table]);
    this.showAll = html("button", {}, ["show all"]);
    this.showAll.onclick = () => this.narrowTo(buffer.tiles, "");
    table.prepend(this.showAll);
    this.narrowTo(buffer.tiles, "");

    const map = this.draw();
    map.onpointermove = (event) => this.hover(event, tooltip);
    map.onpointerleave = () => (tooltip.hide(), this.light([]));
    map.onclick = (event) => {
      const [address, tiles] = this.under(event);
      if (tiles.length) this.narrowTo(tiles, ` at ${hex(address)}`);
      this.list.open ||= tiles.length > 0;
    };
    this.node = html("div", { class: "buffer" }, [this.heading(), map, this.list]);
  }

  heading() {
    const { name, size, tiles } = this.buffer;
    const used = amount(bytesUsed(tiles.flatMap((tile) => tile.extents)));
    const unplaced = tiles.every((tile) => tile.placed) ? "" : "; dashed tiles have no address yet, and lie end to end";
    const use = `${used}${size ? ` of ${amount(size)}` : ""}${unplaced}`;
    return html("h3", {}, [`${name} `, html("span", { class: "quiet" }, [use])]);
  }

  shape(tile) {
    const [y, height] = [tile.first * this.down, Math.max((tile.last - tile.first) * this.down, 2)];
    const edges = tile.extents.map((extent) => extent.map((address) => address * this.across));
    const boxes = edges.map(([left, right]) => `M${left},${y}H${right}v${height}H${left}z`);
    const styles = `tile${tile.placed ? "" : " unplaced"}${tile.extents.length > 1 ? " strided" : ""}`;
    return svg("path", { class: styles, d: boxes.join(""), fill: colourOf(tile.name), stroke: colourOf(tile.name) });
  }

  row(tile) {
    const cells = [tile.name, ...factsOf(tile), this.inspector.nameOf(tile)];
    const row = html("tr", {}, cells.map((text) => html("td", {}, [text])));
    activates(row, (event) => this.inspector.show(tile, event));
    row.onpointerenter = row.onfocus = () => this.light([tile]);
    row.onpointerleave = row.onblur = () => this.light([]);
    return row;
  }

  draw() {
    const { buffer, across, down, width } = this;
    const map = svg("svg", { viewBox: `0 0 ${width} ${MAP_HEIGHT + 16}` });
    map.append(svg("rect", { class: "frame", width, height: MAP_HEIGHT }));
    const labels = [];
    const area = (tile) => bytesUsed(tile.extents) * (tile.last - tile.first);
    for (const tile of [...buffer.tiles].sort((a, b) => area(b) - area(a))) {
      map.append(this.shapes.get(tile));
      const [start, end] = tile.extents[0];
      const [x, y] = [start * across, tile.first * down];
      const text = shortened(tile.name, Math.floor(((end - start) * across - 6) / LETTER));
      const right = x + text.length * LETTER;
      const clear = () => labels.every((other) => Math.abs(other.y - y) > 12 || other.x > right || other.right < x);
      if (text && (tile.last - tile.first) * down > 11 && clear()) labels.push({ x, y, right, text });
    }
    for (const { x, y, text } of labels) map.append(svg("text", { x: x + 4, y: y + 11 }, [text]));
    if (buffer.size && buffer.size * across < width - 1) {
      map.append(svg("path", { class: "capacity", d: `M${buffer.size * across},0v${MAP_HEIGHT}` }));
    }
    const step = 2 ** Math.max(Math.ceil(Math.log2(100 / across)), 0);
    for (let address = 0; address * across < width - 50; address += step) {
      map.append(svg("text", { class: "tick", x: address * across, y: MAP_HEIGHT + 13 }, [hex(address)]));
    }
    return map;
  }

  /** The address under the pointer, and every tile that has a byte in that pixel, at whatever time. */
  under(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const perPixel = this.width / box.width / this.across;
    const address = Math.max(Math.floor((event.clientX - box.left) * perPixel), 0);
    const touches = ([start, end]) => start < address + perPixel && address < end;
    return [address, this.buffer.tiles.filter((tile) => tile.extents.some(touches))];
  }

  hover(event, tooltip) {
    const [address, tiles] = this.under(event);
    const lines = tiles.slice(0, MOST_SHARERS).map((tile) => `${tile.name}: ${factsOf(tile).slice(1).join(", ")}`);
    const more = tiles.length > MOST_SHARERS && `and ${tiles.length - MOST_SHARERS} more; click to list them`;
    tooltip.show(event, [`${hex(address)}: ${counted(tiles.length, "tile")}`, ...lines, more]);
    this.light(tiles);
  }

  light(tiles) {
    for (const [tile, shape] of this.shapes) shape.classList.toggle("lit", tiles.includes(tile));
  }

  narrowTo(tiles, where) {
    for (const [tile, row] of this.rows) row.hidden = !tiles.includes(tile);
    this.summary.textContent = counted(tiles.length, "tile") + where;
    this.showAll.hidden = !where;
  }
}

function drawMemory(section, functions, inspector, tooltip) {
  const select = section.querySelector("select");
  const zoomed = section.querySelector("input");
  const maps = section.querySelector(".maps");
  for (const { name } of functions) select.append(html("option", {}, [name]));
  select.hidden = functions.length === 1;
  section.hidden = false;
  select.onchange = zoomed.onchange = () => {
    const { buffers } = functions[select.selectedIndex];
    const cycles = largest(buffers.flatMap((buffer) => buffer.tiles.map((tile) => tile.last)), 1);
    const width = Math.max(maps.clientWidth, 400);
    const nodes = buffers.map((buffer) => {
      const top = largest(buffer.tiles.map((tile) => tile.extents.at(-1)[1]), zoomed.checked ? 1 : buffer.size);
      return new BufferMap(buffer, { top, cycles, width }, inspector, tooltip).node;
    });
    maps.replaceChildren(...nodes);
  };
  select.onchange();
}
