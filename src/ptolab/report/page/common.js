"use strict";
// Helpers for all the views. Text only ever enters the page as text nodes.

const PALETTE = ["#5b9bf0", "#f0a04b", "#5fc08b", "#b18ae8", "#4cc3d0", "#d9c04a", "#e68fbd", "#9db55a", "#b99a82"];

function fillIn(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}

function html(tag, attributes = {}, children = []) {
  return fillIn(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, children = []) {
  return fillIn(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Makes a node something that a click, Enter or the space bar sets off. */
function activates(node, action) {
  node.setAttribute("tabindex", 0);
  node.classList.add("active");
  node.addEventListener("click", action);
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action({ clientY: node.getBoundingClientRect().top });
  });
}

function colourOf(name) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) >>> 0;
  return PALETTE[hash % PALETTE.length];
}

function shortened(text, length) {
  return text.length <= length ? text : length < 3 ? "" : `${text.slice(0, length - 1)}…`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function largest(values, least = 0) {
  return values.reduce((a, b) => Math.max(a, b), least);
}

/** The first index below `count` that passes a test which, once passed, all later ones pass too. */
function firstIndex(count, passes) {
  let low = 0;
  let high = count;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Tooltip {
  constructor() {
    this.box = document.body.appendChild(html("div", { class: "tooltip", role: "status", hidden: "" }));
  }

  show(event, lines) {
    const { box } = this;
    box.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, [line])));
    box.hidden = false;
    const below = event.clientY + 16 + box.offsetHeight < innerHeight;
    box.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - box.offsetWidth - 20))}px`;
    box.style.top = `${below ? event.clientY + 16 : event.clientY - box.offsetHeight - 8}px`;
  }

  hide() {
    this.box.hidden = true;
  }

  attach(node, lines) {
    node.addEventListener("pointermove", (event) => this.show(event, lines));
    node.addEventListener("pointerleave", () => this.hide());
  }
}
