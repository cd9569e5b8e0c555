"use strict";
// Users' text enters the page only as text nodes, through `html` and `svg`.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const N_COLOURS = 6;
const colour = (index) => `var(--series-${index % N_COLOURS})`;
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
const tooltip = (text) => svg("title", {}, text);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

function legend(entries) {
  const item = ([name, shade]) => html("span", {}, html("i", { style: `background:${shade}` }), name);
  return html("div", { class: "legend" }, ...entries.map(item));
}
