// Making elements. Users' text enters the page only as text nodes and attributes, through these.

const N_COLOURS = 6;
export const ACROSS = ["ArrowLeft", "ArrowRight"];
export const DOWN = ["ArrowUp", "ArrowDown"];

/** Sets attributes, or removes those that are false, and appends the children. */
export function fill(node, attributes, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, ...children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, ...children);

export const byId = (id) => document.getElementById(id);

export const colour = (index) => `var(--series-${index % N_COLOURS})`;

export function onClick(node, action) {
  node.addEventListener("click", (event) => {
    // A link may still be opened in another tab.
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  });
  return node;
}

export const button = (text, action, attributes = {}) =>
  onClick(html("button", { type: "button", ...attributes }, text), action);

/** Lets Tab stop at one of some controls, the `current` or the first. Two keys go between them. */
export function oneTabStop(box, controls, current, [back, on]) {
  const stop = controls.includes(current) ? current : controls[0];
  for (const one of controls) one.tabIndex = one === stop ? 0 : -1;
  box.onkeydown = (event) => {
    const [place, by] = [controls.indexOf(event.target), { [back]: -1, [on]: 1 }[event.key]];
    if (place < 0 || !by) return;
    event.preventDefault();
    event.stopPropagation();
    oneTabStop(box, controls, controls[place + by] ?? event.target, [back, on]);
    controls[place + by]?.focus();
  };
}

/** Marks one entry of a list, and scrolls the list to it, but never the page. */
export function markCurrent(list, entry, shouldScroll = true) {
  const before = list.querySelector("[aria-current]");
  if (before === entry) return;
  before?.removeAttribute("aria-current");
  if (!entry) return;
  entry.setAttribute("aria-current", "true");
  const [outer, inner] = [list, entry].map((one) => one.getBoundingClientRect());
  if (shouldScroll && (inner.top < outer.top || inner.bottom > outer.bottom)) {
    list.scrollTop += inner.top - outer.top - outer.height / 3;
  }
}
