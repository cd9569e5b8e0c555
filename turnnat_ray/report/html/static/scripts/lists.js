// The run's two lists, of moments and of recordings, and the sentence on what they leave out.

import { addressOf, placeOf } from "./address.js";
import { ALL_FAULTS } from "./catalog.js";
import { button, byId, DOWN, fill, html, markCurrent, onClick, oneTabStop } from "./dom.js";
import { capitalised, clock, counted, numeral } from "./format.js";
import { momentLine } from "./lines.js";

const PAGE_LENGTH = 50;
const byName = (one, other) => one.localeCompare(other, "en", { numeric: true });
/** How moments can be sorted. They come with the worst first. */
const MOMENT_ORDERS = {
  worst: () => 0,
  longest: (a, b) => b.end_s - b.start_s - (a.end_s - a.start_s),
  time: (a, b) => byName(a.id, b.id) || a.side - b.side || a.start_s - b.start_s,
};

export class Lists {
  /** `onChoose` takes a row and perhaps a moment, and `onTab` the name of a list to open. */
  constructor(catalog, filters, onChoose, onTab) {
    Object.assign(this, {
      catalog,
      filters,
      onChoose,
      onTab,
      data: catalog.data,
      element: byId("list"),
    });
    const isText = ([text, key]) => typeof key === "string" || /[a-z]{3}/i.test(text);
    this.looks = this.data.header.map((_, column) =>
      catalog.rows.some(({ cells }) => isText(cells[column])) ? "text" : "number",
    );
    byId("lists").hidden = catalog.isOfOne;
    byId("tab-moments").onclick = () => onTab("moments");
    byId("tab-rows").onclick = () => onTab("rows");
    byId("order").onchange = () => this.open();
  }

  get momentNoun() {
    const { kind } = this.filters.now;
    const isFault = kind === ALL_FAULTS || this.catalog.faultKinds.has(kind);
    return this.data.has_agent && isFault ? "fault" : this.data.moment_noun;
  }

  /** Shows a list from its top. */
  open(tab = this.tab) {
    const { now } = this.filters;
    const found = {
      moments: this.catalog.momentsOf(now).sort(MOMENT_ORDERS[byId("order").value]),
      rows: this.sorted(this.catalog.rowsOf(now)),
    };
    const nouns = { moments: this.momentNoun, rows: this.data.row_noun };
    for (const name of ["moments", "rows"]) {
      const own = fill(byId(`tab-${name}`), { "aria-pressed": String(name === tab) });
      own.textContent = `${capitalised(nouns[name])}s (${numeral(found[name].length)})`;
    }
    Object.assign(this, { tab, found, items: found[tab], nShown: PAGE_LENGTH });
    byId("order").hidden = tab === "rows";
    byId("unheard").textContent = this.unheard();
    byId("coverage").textContent = tab === "rows" ? this.rowsLeftOut() : this.momentsLeftOut();
    this.draw();
    this.element.scrollTop = 0;
  }

  /** Says how many moments a file has no room to play, and how to hear them. */
  unheard() {
    const { catalog } = this;
    const filter = { ...this.filters.now, search: "" };
    const heard = catalog.momentsOf(filter).filter((one) => one.isPlayable).length;
    const total = catalog.total(filter);
    if (catalog.isServed || !heard || heard >= total) return "";
    const all = counted(total, this.momentNoun);
    return `To stay small, this file plays ${numeral(heard)} of ${all}. turnnat report --serve plays any that has audio.`;
  }

  momentsLeftOut() {
    const filter = { ...this.filters.now, search: "" };
    const [listed, total] = [this.catalog.momentsOf(filter).length, this.catalog.total(filter)];
    if (listed >= total) return "";
    const all = counted(total, this.momentNoun);
    return `The list and its search hold ${numeral(listed)} of ${all}, the worst of each kind; see ${this.data.where_all_moments}.`;
  }

  rowsLeftOut() {
    const { rows, n_rows: total, row_noun: noun, where_all_rows: where } = this.data;
    const { now } = this.filters;
    const notes = [];
    if (rows.length < total) {
      notes.push(
        `The list and its search hold ${numeral(rows.length)} of ${counted(total, noun)}; see ${where}.`,
      );
    }
    if (this.catalog.needsMoment(now) && this.momentsLeftOut()) {
      notes.push(`Only those with a listed ${this.momentNoun} are shown.`);
    }
    if (now.search && rows.some((row) => !row.clips.length)) {
      notes.push("All that was said is searched only where there is a timeline.");
    }
    return notes.join(" ");
  }

  sorted(rows) {
    if (!this.order) return rows;
    const { column, sign } = this.order;
    return rows.sort((one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[column][1]);
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "string" ? byName(a, b) : a - b);
    });
  }

  /** Names start from A and figures from the highest, and a second press turns that round. */
  sortBy(column) {
    const first = typeof this.data.rows[0].cells[column][1] === "string" ? 1 : -1;
    this.order = { column, sign: this.order?.column === column ? -this.order.sign : first };
    this.open();
    this.element.querySelectorAll("th button")[column].focus();
  }

  table(rows) {
    const { looks, catalog } = this;
    const heading = (name, column) => {
      const sort =
        this.order?.column === column && (this.order.sign > 0 ? "ascending" : "descending");
      return html(
        "th",
        { class: looks[column], "aria-sort": sort },
        button(name, () => this.sortBy(column)),
      );
    };
    const line = (row) => {
      const link = html("a", { href: addressOf(placeOf(catalog, row)) }, row.cells[0][0]);
      const found = catalog.lineOf(row, this.filters.now.search);
      const said = found && html("small", {}, `${clock(found.phrase[1])} ${found.phrase[3]}`);
      const cell = ([text], column) =>
        html("td", { class: looks[column], title: text }, ...(column ? [text] : [link, said]));
      return onClick(html("tr", {}, ...row.cells.map(cell)), () => this.onChoose(row));
    };
    this.lines = rows.map(line);
    const head = html("thead", {}, html("tr", {}, ...this.data.header.map(heading)));
    return [html("table", {}, head, html("tbody", {}, ...this.lines))];
  }

  momentLines(moments) {
    this.lines = moments.map((one) => {
      const asides = [one.id, one.group, this.data.sides[one.side]];
      const choose = () => this.onChoose(one.row, one);
      return momentLine(this.catalog, one, one.isPlayable ? "▶" : "", asides, choose);
    });
    return this.lines;
  }

  draw() {
    const shown = this.items.slice(0, this.nShown);
    const parts = [...(this.tab === "rows" ? this.table(shown) : this.momentLines(shown))];
    if (!shown.length) parts.push(...this.whyEmpty());
    if (shown.length < this.items.length) {
      parts.push(
        html(
          "p",
          {},
          `These are the first ${numeral(shown.length)} of ${numeral(this.items.length)}.`,
        ),
      );
      parts.push(button("Show more", () => this.showMore()));
    }
    this.element.replaceChildren(...parts);
    this.markLine(false);
  }

  /** Draws it again where it stands, as when a mark has changed. */
  redraw() {
    const focused = this.links.indexOf(document.activeElement);
    this.draw();
    this.links[focused]?.focus({ preventScroll: true });
  }

  get links() {
    return this.lines.map((line) => line.querySelector("a") ?? line);
  }

  markLine(shouldScroll) {
    const [place, { links }] = [this.placeOfChosen(), this];
    markCurrent(this.element, this.lines[place], shouldScroll);
    oneTabStop(this.element, links, links[place], DOWN);
  }

  whyEmpty() {
    const nOthers = this.catalog.momentsOf({ ...this.filters.now, kind: "" }).length;
    const nRows = this.tab === "moments" && this.filters.now.search ? this.found.rows.length : 0;
    const noun = this.tab === "rows" ? this.data.row_noun : this.momentNoun;
    const rows = counted(nRows, this.data.row_noun);
    const everything = nOthers ? ` “Everything” has ${numeral(nOthers)}.` : "";
    return [
      html(
        "p",
        {},
        nOthers || nRows ? `No such ${noun} matches.${everything}` : "Nothing matches.",
      ),
      ...(nRows ? [button(`Show the ${rows} with this`, () => this.onTab("rows"))] : []),
    ];
  }

  showMore() {
    const first = this.nShown;
    this.nShown *= 3;
    this.draw();
    this.links[first].focus();
  }

  placeOfChosen() {
    return this.items.indexOf(this.tab === "rows" ? this.chosen?.row : this.chosen?.moment);
  }

  mark(row, moment) {
    this.chosen = { row, moment };
    const place = this.placeOfChosen();
    if (place >= this.nShown) {
      this.nShown = place + PAGE_LENGTH;
      this.draw();
    }
    this.markLine(true);
  }
}
