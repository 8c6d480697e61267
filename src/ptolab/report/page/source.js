// Colours IR text, and shows the lines around one that was clicked, in a panel that floats over the page.

const TOKENS = new RegExp(
  [
    /(?<comment>\/\/.*|\bloc\(".*)/,
    /(?<type>![\w.]+(?:<(?:[^<>]|<[^<>]*>)*>)?)/,
    /(?<value>[%@^][\w$.#-]+)/,
    /(?<literal>"[^"]*"|\b(?:PIPE_|EVENT_ID)\w+|\b\d[\w.]*)/,
    /(?<op>\b[a-z]+\.[a-z_][\w.]*|\breturn\b)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);
const LONGEST_TYPE = 24;
const LONGEST_LINE = 2000;
const LINES_AROUND = 150;

/** Types are half of a line, so long ones are folded; the tooltip has them whole. */
function highlighted(line) {
  const parts = [];
  let done = 0;
  for (const match of line.matchAll(TOKENS)) {
    const [token] = match;
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    const folds = token.startsWith("loc(") || (kind === "type" && token.length > LONGEST_TYPE);
    const shown = folds ? token.replace(/([<(]).*(.)$/, "$1…$2") : token;
    parts.push(line.slice(done, match.index), html("span", { class: `t-${kind}`, title: folds ? token : "" }, [shown]));
    done = match.index + token.length;
  }
  return [...parts, line.slice(done)];
}

class Inspector {
  constructor(panel, files) {
    this.panel = panel;
    this.files = files;
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.close());
  }

  /** "file:line" of anything that has the number of a file, and a line. */
  nameOf({ file, line, origin }) {
    return `${this.files[file].name.split(/[\\/]/).pop()}:${line}${origin ? `, from ${origin}` : ""}`;
  }

  show(place, point) {
    const file = this.files[place.file];
    file.lines ??= file.text.split("\n");
    const first = Math.max(place.line - LINES_AROUND, 1);
    const rows = file.lines.slice(first - 1, place.line + LINES_AROUND).map((text, index) =>
      html("div", { class: first + index === place.line ? "line named" : "line" }, [
        html("i", {}, [first + index]),
        html("code", {}, highlighted(text.slice(0, LONGEST_LINE))),
      ]),
    );
    const source = html("div", { class: "source", tabindex: 0 }, rows);
    this.open(this.nameOf(place), source, point);
    source.scrollTop = rows[place.line - first].offsetTop - source.clientHeight / 2;
  }

  showTask(task, point) {
    const lines = [...task.facts, task.advice, task.at && `submitted at ${task.at}`].filter(Boolean);
    const content = html("div", {}, lines.map((line) => html("div", {}, [line])));
    this.open(`task ${task.number}: ${task.name}`, content, point);
  }

  /** The panel keeps to the half of the window that `point` is not in, so it never covers what was clicked. */
  open(title, content, point) {
    const { panel } = this;
    const close = html("button", { class: "controls" }, ["close (Esc)"]);
    close.onclick = () => this.close();
    panel.replaceChildren(html("div", { class: "bar" }, [html("h3", {}, [title]), close]), content);
    panel.classList.toggle("above", point.clientY > innerHeight / 2);
    panel.hidden = false;
    this.opener = document.activeElement;
  }

  close() {
    if (this.panel.contains(document.activeElement)) this.opener.focus({ preventScroll: true });
    this.panel.hidden = true;
  }
}
