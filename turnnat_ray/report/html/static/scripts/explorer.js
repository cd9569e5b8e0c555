// What is chosen, kept alike in the lists, the viewer and the page's address.

import { addressOf, findPlace, placeOf, readAddress } from "./address.js";
import { byId } from "./dom.js";
import { Filters } from "./filters.js";
import { Lists } from "./lists.js";
import { Viewer } from "./viewer.js";

export class Explorer {
  constructor(catalog) {
    const choose = (row, moment) => this.choose(row, moment);
    this.catalog = catalog;
    this.filters = new Filters(catalog, () => this.refilter());
    this.lists = new Lists(catalog, this.filters, (row, moment) => {
      choose(row, moment);
      // On a phone the timeline is below the fold.
      byId("clips").querySelector(".track")?.scrollIntoView({ block: "nearest" });
    });
    this.viewer = new Viewer(catalog, this.filters, choose);
  }

  /** Pairs are compared whole, and so is a run with nothing to point at. */
  get usualTab() {
    const hasPairs = this.catalog.rows[0].clips.length > 1;
    return hasPairs || !this.catalog.total(this.filters.now) ? "rows" : "moments";
  }

  /** Goes where the address says, or at first to the worst row. Nothing plays unasked. */
  follow() {
    const parts = readAddress();
    if (!parts && location.hash && this.viewer.row) return;
    this.filters.take(parts ?? {});
    const { row, moment, side, time } = findPlace(this.catalog.everyRow, parts ?? {});
    this.lists.open(row && !moment ? "rows" : this.usualTab);
    const [first] = this.lists.items;
    this.select(row ?? first?.row ?? first ?? this.catalog.rows[0], moment);
    this.viewer.refilter();
    if (row && !moment && Number.isFinite(time)) this.viewer.goTo(side, [time, time]);
    if (parts?.recording && !row) this.viewer.tell(`This report does not list ${parts.recording}.`);
    this.place = row && { ...placeOf(row, moment), at: parts.at };
    if (parts) this.reveal(byId(parts.recording ? "viewer" : "explorer"), "start");
  }

  reveal(element, block) {
    element.scrollIntoView({ block });
    byId("viewer").focus({ preventScroll: true });
  }

  select(row, moment) {
    this.viewer.show(row);
    this.viewer.select(moment);
    this.lists.mark(row, moment);
  }

  /** Selects, and plays a moment. */
  choose(row, moment) {
    this.select(row, moment);
    if (moment) this.viewer.playMoment();
    this.place = placeOf(row, moment);
    this.writeAddress();
    if (!byId("explorer").contains(document.activeElement))
      byId("viewer").focus({ preventScroll: true });
  }

  refilter() {
    this.lists.open();
    this.viewer.refilter();
    this.writeAddress();
  }

  writeAddress() {
    history.replaceState(null, "", addressOf({ ...this.filters.parts, ...this.place }));
  }

  /** Goes through the run's list where that is shown, and else through the row's own moments. */
  step(by) {
    const { lists, viewer } = this;
    const isOfRun = lists.tab === "moments" && !byId("lists").hidden;
    const next = isOfRun
      ? lists.items[lists.items.indexOf(viewer.moment) + by]
      : viewer.neighbour(by);
    if (next) return this.choose(next.row, next);
    const row = lists.tab === "rows" && lists.items[lists.items.indexOf(viewer.row) + by];
    if (!row) return;
    this.choose(row);
    if (by < 0 && viewer.moments.length) this.choose(row, viewer.moments.at(-1));
  }

  /** Puts a button under the page's answer that plays the moment that it names. */
  offerWorst() {
    const [worst] = this.catalog.momentsOf(this.filters.now);
    if (!worst?.isPlayable || !this.catalog.data.names_worst) return;
    const offer = Object.assign(byId("play-worst"), { hidden: false });
    offer.onclick = () => {
      this.choose(worst.row, worst);
      this.reveal(byId("viewer"), "nearest");
    };
  }
}
