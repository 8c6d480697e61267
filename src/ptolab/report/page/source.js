// Colours IR text, and shows the lines around one that was clicked.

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
  }

  /** "file:line" of anything that has the number of a file, and a line. */
  nameOf({ file, line, origin }) {
    return `${this.files[file].name.split(/[\\/]/).pop()}:${line}${origin ? `, from ${origin}` : ""}`;
  }

  show(place) {
    const file = this.files[place.file];
    file.lines ??= file.text.split("\n");
    const first = Math.max(place.line - LINES_AROUND, 1);
    const rows = file.lines.slice(first - 1, place.line + LINES_AROUND).map((text, index) =>
      html("div", { class: first + index === place.line ? "line named" : "line" }, [
        html("i", {}, [first + index]),
        html("code", {}, highlighted(text.slice(0, LONGEST_LINE))),
      ]),
    );
    const source = html("div", { class: "source" }, rows);
    this.panel.replaceChildren(html("h3", {}, [this.nameOf(place)]), source);
    this.panel.hidden = false;
    source.scrollTop = rows[place.line - first].offsetTop - source.clientHeight / 2;
    this.panel.scrollIntoView({ block: "nearest" });
  }
}
