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
  const timeline = new Timeline(section("timeline"), data, inspector);
  new Controls(timeline, tooltip);
  if (data.hang.nodes.length) drawHang(section("hang"), data.hang, inspector, tooltip);
  if (data.tasks.length > 1) drawTasks(section("tasks"), data, timeline, tooltip);
  if (data.functions.length) drawMemory(section("memory"), data.functions, inspector, tooltip);
  for (const button of document.querySelectorAll("[data-finding]")) {
    button.onclick = () => {
      timeline.showFinding(button.dataset.finding);
      timeline.section.scrollIntoView({ block: "nearest" });
    };
  }
  for (const node of document.querySelectorAll("[data-file]")) {
    const file = data.files.findIndex(({ name }) => name === node.dataset.file);
    if (file >= 0) activates(node, (event) => inspector.show({ file, line: Number(node.dataset.line) }, event));
  }
  for (const row of document.querySelectorAll("[data-task]")) {
    activates(row, () => timeline.showTask(data.tasks.find((task) => task.number === Number(row.dataset.task))));
  }
  // A warning or a note is no reason to hide the rest of the run.
  const first = data.findings.findIndex(({ severity, marks }) => severity === "error" && marks.length);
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
