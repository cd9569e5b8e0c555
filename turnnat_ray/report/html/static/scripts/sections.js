// The controls outside the explorer: the menu, and the buttons that copy code.

import { button, byId, onClick } from "./dom.js";

/** The menu only scrolls, so that the address goes on naming what is chosen. */
export function bindMenu() {
  for (const link of document.querySelectorAll("nav a")) {
    const section = Object.assign(byId(link.hash.slice(1)), { tabIndex: -1 });
    onClick(link, () => {
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    });
  }
}

export function offerCopies() {
  for (const code of document.querySelectorAll("pre")) {
    const copy = button("Copy", async () => {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    });
    copy.className = "copy";
    if (navigator.clipboard) code.before(copy);
  }
}
