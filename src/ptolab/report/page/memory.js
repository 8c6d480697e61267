// A map of each local buffer of one function: a rectangle for each tile, by address and by time.

const MAP_HEIGHT = 110;

function hex(address) {
  return `0x${address.toString(16)}`;
}

function kibibytes(bytes) {
  return `${Number((bytes / 1024).toFixed(2))} KiB`;
}

function bytesUsed(tiles) {
  let used = 0;
  let reached = 0;
  for (const { start, end } of [...tiles].sort((a, b) => a.start - b.start)) {
    used += Math.max(end - Math.max(start, reached), 0);
    reached = Math.max(reached, end);
  }
  return used;
}

function bufferMap({ name, size, tiles }, cycles, width, inspector, tooltip) {
  const top = largest(tiles.map((tile) => tile.end), 1);
  const [across, down] = [width / top, MAP_HEIGHT / cycles];
  const map = svg("svg", { viewBox: `0 0 ${width} ${MAP_HEIGHT + 16}` });
  map.append(svg("rect", { class: "frame", width, height: MAP_HEIGHT }));
  const labels = [];
  const area = (tile) => (tile.end - tile.start) * (tile.last - tile.first);
  for (const tile of [...tiles].sort((a, b) => area(b) - area(a))) {
    const [x, y] = [tile.start * across, tile.first * down];
    const extent = { width: (tile.end - tile.start) * across, height: Math.max((tile.last - tile.first) * down, 2) };
    const colour = colourOf(tile.name);
    const styles = tile.placed ? "tile" : "tile unplaced";
    const shape = map.appendChild(svg("rect", { class: styles, x, y, ...extent, fill: colour, stroke: colour }));
    const where = tile.placed ? `${name}[${hex(tile.start)}, ${hex(tile.end)})` : "no address yet";
    const when = `cycles ${tile.first.toLocaleString("en")} to ${tile.last.toLocaleString("en")} of its block`;
    tooltip.attach(shape, [tile.name, `${where}, ${kibibytes(tile.end - tile.start)}`, when, inspector.nameOf(tile)]);
    shape.onclick = () => inspector.show(tile);
    const text = shortened(tile.name, Math.floor((extent.width - 6) / LETTER));
    const right = x + text.length * LETTER;
    const clear = () => labels.every((other) => Math.abs(other.y - y) > 12 || other.x > right || other.right < x);
    if (text && extent.height > 11 && clear()) labels.push({ x, y, right, text });
  }
  for (const { x, y, text } of labels) map.append(svg("text", { x: x + 4, y: y + 11 }, [text]));
  const step = 2 ** Math.max(Math.ceil(Math.log2(100 / across)), 0);
  for (let address = 0; address * across < width - 50; address += step) {
    map.append(svg("text", { class: "tick", x: address * across, y: MAP_HEIGHT + 13 }, [hex(address)]));
  }
  const capacity = size ? ` of ${kibibytes(size)}` : "";
  const use = `${kibibytes(bytesUsed(tiles))}${capacity} in ${counted(tiles.length, "tile")}`;
  const unplaced = tiles.every((tile) => tile.placed) ? "" : "; dashed ones have no address yet, and lie end to end";
  return html("div", {}, [html("h3", {}, [`${name} `, html("span", { class: "quiet" }, [use + unplaced])]), map]);
}

function drawMemory(section, functions, inspector, tooltip) {
  const select = section.querySelector("select");
  const maps = section.querySelector(".maps");
  for (const { name } of functions) select.append(html("option", {}, [name]));
  select.hidden = functions.length === 1;
  section.hidden = false;
  select.onchange = () => {
    const { buffers } = functions[select.selectedIndex];
    const cycles = largest(buffers.flatMap((buffer) => buffer.tiles.map((tile) => tile.last)), 1);
    const width = Math.max(maps.clientWidth, 400);
    maps.replaceChildren(...buffers.map((buffer) => bufferMap(buffer, cycles, width, inspector, tooltip)));
  };
  select.onchange();
}
