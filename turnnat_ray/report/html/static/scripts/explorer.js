// What is chosen, kept alike in the lists, the viewer and the page's address.

import { addressOf, findPlace, placeOf, readAddress } from "./address.js";
import { byId } from "./dom.js";
import { Filters } from "./filters.js";
import { Lists } from "./lists.js";
import { MarkingBar } from "./marking.js";
import { Viewer } from "./viewer.js";

/** The server is asked for a name once typing has paused for this long. */
const TYPING_PAUSE_MS = 250;

export class Explorer {
  constructor(catalog) {
    this.catalog = catalog;
    this.filters = new Filters(catalog, () => this.refilter());
    const onChoose = async (row, moment) => {
      await this.choose(row, moment);
      // On a phone the timeline is below the fold.
      byId("clips").querySelector(".track")?.scrollIntoView({ block: "nearest" });
    };
    this.lists = new Lists(catalog, this.filters, onChoose, (tab) => this.showFiltered(tab));
    this.viewer = new Viewer(catalog, this.filters, {
      choose: (row, moment) => this.choose(row, moment),
      playFrom: (clip, time) => this.playFrom(clip, time),
    });
    this.marking = new MarkingBar(catalog.marks, () => {
      this.lists.redraw();
      this.viewer.refilter();
    });
  }

  /** Two clips are compared whole, and so is a run with nothing to point at. */
  get usualTab() {
    const hasTwoClips = this.catalog.data.sides.length > 0;
    return hasTwoClips || !this.catalog.total(this.filters.now) ? "rows" : "moments";
  }

  /** Asks the server for recordings. Returns why that failed, if it did. */
  async fetch(query) {
    try {
      await this.catalog.fetch(query);
      return "";
    } catch (error) {
      return `The recording could not be loaded: ${error.message}.`;
    }
  }

  /** Goes where the address says, or at first to the worst row. Nothing plays unasked. */
  async follow() {
    const { catalog, viewer } = this;
    const parts = readAddress();
    if (!parts && location.hash && viewer.row) return;
    const named = parts?.recording;
    const failure = named && catalog.isServed ? await this.fetch({ id: named }) : "";
    this.filters.take(parts ?? {});
    const { row, moment, side, time } = findPlace(catalog, parts ?? {});
    this.lists.open(row && !moment ? "rows" : this.usualTab);
    const [first] = this.lists.items;
    const place = row && !moment && Number.isFinite(time) ? { side, time } : undefined;
    await this.select(row ?? first?.row ?? first ?? catalog.rows[0], moment, place);
    if (named && !row) viewer.tell(failure || `This report does not list ${named}.`);
    this.place = row && placeOf(catalog, row, moment ?? place);
    if (parts) this.reveal(byId(named ? "viewer" : "explorer"), "start");
  }

  reveal(element, block) {
    element.scrollIntoView({ block });
    byId("viewer").focus({ preventScroll: true });
  }

  /** Shows a row with a moment or a place in it. Returns false if another choice came first. */
  async select(row, moment, place) {
    const { catalog, viewer } = this;
    const choice = { row, moment };
    this.latest = choice;
    this.lists.mark(row, moment);
    this.marking.show(moment);
    const failure = catalog.lacksPartOf(row) ? await this.fetch({ id: row.id }) : "";
    if (choice !== this.latest) return false;
    viewer.show(row);
    viewer.select(moment, place ?? this.foundIn(row));
    if (failure) viewer.tell(failure);
    return true;
  }

  /** Returns the place of the words that a search found in a row, if it found any. */
  foundIn(row) {
    const found = this.catalog.lineOf(row, this.filters.now.search);
    return found && { side: row.clips.indexOf(found.clip), time: found.phrase[1] };
  }

  /** Selects, and plays a moment. */
  async choose(row, moment) {
    this.place = placeOf(this.catalog, row, moment);
    this.writeAddress();
    if (!byId("explorer").contains(document.activeElement))
      byId("viewer").focus({ preventScroll: true });
    if ((await this.select(row, moment)) && moment) this.viewer.playMoment();
  }

  /** Leaves any moment for a time in one of the row's clips. */
  playFrom(clip, wanted) {
    const { viewer } = this;
    const time = Math.max(wanted, clip.span_s[0]);
    const side = viewer.row.clips.indexOf(clip);
    this.latest = { row: viewer.row };
    this.lists.mark(viewer.row);
    this.marking.show();
    viewer.playFrom(clip, time);
    this.place = placeOf(this.catalog, viewer.row, { side, time });
    this.writeAddress();
  }

  /** With nothing chosen yet, Play starts on the list. */
  toggle() {
    const { lists, viewer } = this;
    const [first] = lists.items;
    const isUntouched = !(viewer.moment || viewer.position);
    if (isUntouched && lists.tab === "moments" && first?.row === viewer.row)
      this.choose(first.row, first);
    else viewer.toggle();
  }

  /** What is chosen must be in the list, or Play would play what the filter has just left out. */
  showFiltered(tab) {
    const { catalog, lists, viewer } = this;
    const { now } = this.filters;
    lists.open(tab);
    const { row, moment } = this.latest;
    const [first] = lists.items;
    const hasRow = lists.items.some((one) => (one.row ?? one) === row);
    const fits =
      moment && catalog.fits(moment, now) && catalog.matcher(now.search)(moment.haystack);
    const isAtATime = !moment && this.place?.at && !this.foundIn(row);
    if (hasRow && (fits || isAtATime)) viewer.refilter();
    else {
      this.place = undefined;
      this.select(hasRow && lists.tab === "rows" ? row : (first?.row ?? first ?? row));
    }
    this.writeAddress();
  }

  refilter() {
    const { catalog } = this;
    const search = this.filters.now.search.trim();
    this.showFiltered();
    clearTimeout(this.typing);
    if (!catalog.isServed || !search || catalog.data.rows.length >= catalog.data.n_rows) return;
    this.typing = setTimeout(async () => {
      await this.fetch({ search });
      this.showFiltered();
    }, TYPING_PAUSE_MS);
  }

  writeAddress() {
    history.replaceState(null, "", addressOf({ ...this.filters.parts, ...this.place }));
  }

  /** Goes through the run's list where that is shown, and else through the row's own moments. */
  async step(by) {
    const { lists, viewer } = this;
    const isOfRun = lists.tab === "moments" && !byId("lists").hidden;
    const next = isOfRun
      ? lists.items[lists.items.indexOf(this.latest.moment) + by]
      : viewer.neighbour(by);
    if (next) return this.choose(next.row, next);
    const row = lists.tab === "rows" && lists.items[lists.items.indexOf(this.latest.row) + by];
    if (!row) return;
    await this.choose(row);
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
