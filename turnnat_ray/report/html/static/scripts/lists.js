// The run's two lists, of moments and of recordings, and the sentence on what they leave out.

import { addressOf, placeOf } from "./address.js";
import { ALL_FAULTS } from "./catalog.js";
import { button, byId, fill, html, markCurrent, onClick } from "./dom.js";
import { capitalised, counted, numeral } from "./format.js";
import { momentLine } from "./lines.js";

const PAGE_LENGTH = 50;

export class Lists {
  /** `onChoose` takes a row and perhaps a moment. */
  constructor(catalog, filters, onChoose) {
    Object.assign(this, { catalog, filters, onChoose, data: catalog.data, element: byId("list") });
    const isText = ([text, key]) => typeof key === "string" || /[a-z]{3}/i.test(text);
    this.looks = this.data.header.map((_, column) =>
      catalog.rows.some(({ cells }) => isText(cells[column])) ? "text" : "number",
    );
    byId("lists").hidden = catalog.everyRow.length < 2;
    byId("tab-moments").onclick = () => this.open("moments");
    byId("tab-rows").onclick = () => this.open("rows");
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
      moments: this.catalog.momentsOf(now),
      rows: this.sorted(this.catalog.rowsOf(now)),
    };
    const nouns = { moments: this.momentNoun, rows: this.data.row_noun };
    for (const name of ["moments", "rows"]) {
      const own = fill(byId(`tab-${name}`), { "aria-pressed": String(name === tab) });
      own.textContent = `${capitalised(nouns[name])}s (${numeral(found[name].length)})`;
    }
    Object.assign(this, { tab, items: found[tab], nShown: PAGE_LENGTH });
    byId("coverage").textContent = tab === "rows" ? this.rowsLeftOut() : this.momentsLeftOut();
    this.draw();
    this.element.scrollTop = 0;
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
      return sign * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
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
    const { looks } = this;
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
      const link = html("a", { href: addressOf(placeOf(row)) }, row.cells[0][0]);
      const cell = ([text], column) =>
        html("td", { class: looks[column], title: text }, column ? text : link);
      return onClick(html("tr", {}, ...row.cells.map(cell)), () => this.onChoose(row));
    };
    this.lines = rows.map(line);
    const head = html("thead", {}, html("tr", {}, ...this.data.header.map(heading)));
    return [html("table", {}, head, html("tbody", {}, ...this.lines))];
  }

  momentLines(moments) {
    this.lines = moments.map((one) => {
      const asides = [
        one.id,
        one.group,
        one.row.clips.length > 1 && (one.side ? "edited" : "natural"),
      ];
      return momentLine(one, one.isPlayable ? "▶" : "", asides, () => this.onChoose(one.row, one));
    });
    return this.lines;
  }

  draw() {
    const shown = this.items.slice(0, this.nShown);
    const parts = [...(this.tab === "rows" ? this.table(shown) : this.momentLines(shown))];
    if (!shown.length) parts.push(html("p", {}, this.whyEmpty()));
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
    markCurrent(this.element, this.lines[this.placeOfChosen()], false);
  }

  whyEmpty() {
    const nOthers = this.catalog.momentsOf({ ...this.filters.now, kind: "" }).length;
    return nOthers
      ? `Nothing of this kind matches. “Everything” has ${numeral(nOthers)}.`
      : "Nothing matches.";
  }

  showMore() {
    const first = this.nShown;
    this.nShown *= 3;
    this.draw();
    (this.lines[first].querySelector("a") ?? this.lines[first]).focus();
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
    markCurrent(this.element, this.lines[place]);
  }
}
