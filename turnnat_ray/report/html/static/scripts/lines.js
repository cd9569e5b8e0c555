// The lines of a list: a moment, or something that was said.

import { addressOf, placeOf } from "./address.js";
import { colour, html, onClick } from "./dom.js";
import { clock } from "./format.js";

/** A fault is red, and a finding has its speaker's colour. */
export const shadeOf = (moment) => (moment.isFault ? "var(--bad)" : colour(moment.channel));

/** `symbol` stands in its disc, which is filled only if the moment can be played. */
export function momentLine(catalog, moment, symbol, asides, action) {
  const aside = [...asides, moment.isPlayable ? "" : "no audio"].filter(Boolean).join(" · ");
  const { mark, note } = catalog.marks.of(moment);
  const attributes = {
    class: moment.isPlayable ? "line playable" : "line",
    href: addressOf(placeOf(catalog, moment.row, moment)),
    style: `--shade:${shadeOf(moment)}`,
  };
  const marked = [mark && `marked ${mark}`, note].filter(Boolean).join(": ");
  const text = html(
    "span",
    {},
    moment.text,
    marked && html("em", { class: `mark ${mark}` }, marked),
    moment.quote && html("small", {}, moment.quote),
  );
  const line = html(
    "a",
    attributes,
    html("b", { "aria-hidden": true }, symbol),
    text,
    aside && html("small", {}, aside),
  );
  return onClick(line, action);
}

export function phraseLine([channel, start, , text], name, action) {
  const who = html("i", { class: "who" }, `${clock(start)} ${name} `);
  const line = html(
    "div",
    { class: "line", style: `--shade:${colour(channel)}` },
    html("span", {}, who, text),
  );
  // Selecting words to copy them ends in a click too.
  return onClick(line, () => getSelection().isCollapsed && action());
}
