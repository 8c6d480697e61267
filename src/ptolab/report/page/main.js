// Unpacks the data and starts the views.

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function startViews(data) {
  const section = (id) => document.getElementById(id);
  const tooltip = new Tooltip();
  const inspector = new Inspector(document.querySelector(".inspector"), data.files);
  const timeline = new Timeline(section("timeline"), data, tooltip, inspector);
  if (data.hang.nodes.length) drawHang(section("hang"), data.hang, inspector, tooltip);
  if (data.tasks.length > 1) drawTasks(section("tasks"), data, timeline, tooltip);
  if (data.functions.length) drawMemory(section("memory"), data.functions, inspector, tooltip);
  for (const button of document.querySelectorAll("[data-finding]")) {
    button.onclick = () => {
      timeline.showFinding(button.dataset.finding);
      timeline.section.scrollIntoView({ block: "nearest" });
    };
  }
  for (const row of document.querySelectorAll("tr[data-file]")) {
    const file = data.files.findIndex(({ name }) => name === row.dataset.file);
    row.onclick = () => inspector.show({ file, line: Number(row.dataset.line) });
  }
  const first = data.marks.findIndex((marks) => marks.length);
  if (first >= 0) timeline.showFinding(first);
  return timeline;
}

async function main() {
  for (const code of document.querySelectorAll(".source code")) code.replaceChildren(...highlighted(code.textContent));
  const data = await unpack(document.getElementById("data").textContent);
  return data && startViews(data);
}

/** Gives the timeline once the page is drawn, or null if the run was not recorded. */
const ready = main();
