// The search box, the choice of speaker and group, and a button with a count for each kind.

import { ALL_FAULTS } from "./catalog.js";
import { ACROSS, button, byId, html, oneTabStop } from "./dom.js";
import { numeral } from "./format.js";

const ANY_KIND = "any";

export class Filters {
  constructor(catalog, onChange) {
    Object.assign(this, { catalog, onChange });
    const { counts, rows, kinds, group_noun: groupNoun } = catalog.data;
    this.kinds = kinds.filter((kind) => counts.some((one) => one.kind === kind.name));
    // An agent's faults are the point, and its users' habits are there for those who ask.
    this.usualKind = catalog.data.has_agent ? ALL_FAULTS : "";
    this.offer(
      "speaker",
      "Any speaker",
      counts.map((one) => one.speaker),
    );
    this.offer(
      "group",
      `Any ${groupNoun}`,
      [...rows, ...counts].map((one) => one.group),
    );
    byId("search").oninput = (event) => this.change({ search: event.target.value });
    this.take({});
  }

  offer(name, any, values) {
    const distinct = [...new Set(values)].sort((a, b) =>
      a.localeCompare(b, "en", { numeric: true }),
    );
    const select = byId(name);
    select.append(
      html("option", { value: "" }, any),
      ...distinct.map((value) => html("option", { value }, value)),
    );
    select.hidden = distinct.length < 2;
    select.onchange = () => this.change({ [name]: select.value });
  }

  /** Takes the filter from an address's parts. */
  take({ search = "", speaker = "", group = "", kind = this.usualKind }) {
    this.now = { search, speaker, group, kind: kind === ANY_KIND ? "" : kind };
    for (const name of ["search", "speaker", "group"]) byId(name).value = this.now[name];
    this.drawKinds();
  }

  get parts() {
    const { kind } = this.now;
    return { ...this.now, kind: kind === this.usualKind ? "" : kind || ANY_KIND };
  }

  change(changes) {
    Object.assign(this.now, changes);
    // Faults are the agent's, so asking for the other speaker must not come up empty.
    if (changes.speaker && this.now.kind === ALL_FAULTS && !this.catalog.total(this.now))
      this.now.kind = "";
    this.drawKinds();
    this.onChange();
  }

  drawKinds() {
    const wide = this.usualKind ? [{ name: ALL_FAULTS, label: "All faults" }] : [];
    const hasOthers = !this.usualKind || this.kinds.some((one) => !one.is_fault);
    if (hasOthers) wide.push({ name: "", label: "Everything" });
    const box = byId("kinds");
    const focused = [...box.children].indexOf(document.activeElement);
    const choice = ({ name, label, meaning }) => {
      const filter = { ...this.now, kind: name };
      const n = filter.search ? this.catalog.momentsOf(filter).length : this.catalog.total(filter);
      const attributes = {
        "aria-pressed": String(name === this.now.kind),
        title: meaning ?? false,
      };
      return button(`${label} ${numeral(n)}`, () => this.change({ kind: name }), attributes);
    };
    box.replaceChildren(...(this.kinds.length ? [...wide, ...this.kinds] : []).map(choice));
    oneTabStop(box, [...box.children], box.querySelector("[aria-pressed=true]"), ACROSS);
    box.children[focused]?.focus();
  }
}
