// One clip in the viewer: its timeline, and under it its moments and its words.

import { button, DOWN, html, markCurrent, oneTabStop } from "./dom.js";
import { momentLine, phraseLine } from "./lines.js";
import { Timeline } from "./timeline.js";

export class Panel {
  /** Without a clip it only lists. `actions` has `choose(moment)` and `playFrom(clip, time)`. */
  constructor(row, clip, view, catalog, actions) {
    Object.assign(this, { clip, catalog, actions, moments: [] });
    this.list = html("div", { class: "list moments" });
    if (!clip) {
      const how = catalog.isServed ? "Score it again for" : "turnnat report --serve has";
      const why = `This report holds no timeline or audio of it. ${how} both.`;
      const head = html(
        "div",
        { class: "clip-head" },
        html("h3", {}, row.id),
        html("small", {}, why),
      );
      this.element = html("div", { class: "clip" }, head, this.list);
      return;
    }
    this.timeline = new Timeline(clip, view, catalog.data.frame_hz);
    view.listenTo(
      this.timeline.element,
      (event) => this.timeline.timeAt(event),
      (time, target) => this.tap(time, target),
    );
    const line = (phrase) =>
      phraseLine(phrase, clip.lanes[phrase[0]][0], () => actions.playFrom(clip, phrase[1]));
    this.words = html(
      "div",
      { class: "list words", "aria-label": "Words" },
      ...clip.phrases.map(line),
    );
    const first = clip.excerpts[0]?.span_s[0];
    const play =
      row.clips.length > 1 &&
      first !== undefined &&
      button("Play this clip", () => actions.playFrom(clip, first));
    const head = html(
      "div",
      { class: "clip-head" },
      html("h3", {}, clip.title),
      play,
      html("small", {}, clip.note),
    );
    const under = html("div", { class: "under" }, this.list, clip.phrases.length > 0 && this.words);
    this.element = html(
      "div",
      { class: "clip" },
      head,
      this.timeline.legend,
      this.timeline.element,
      under,
    );
  }

  tap(time, target) {
    const pin = target.closest(".pin");
    if (pin) this.actions.choose(this.moments[pin.dataset.place]);
    else this.actions.playFrom(this.clip, time);
  }

  /** Lists moments in order of time. Any note follows them. */
  show(moments, note) {
    this.moments = moments;
    this.timeline?.show(moments);
    const lines = moments.map((one, place) =>
      momentLine(this.catalog, one, `${place + 1}`, [], () => this.actions.choose(one)),
    );
    const focused = [...this.list.children].indexOf(document.activeElement);
    this.list.replaceChildren(...lines, ...(note ? [html("p", {}, note)] : []));
    oneTabStop(this.list, lines, lines[focused], DOWN);
    lines[focused]?.focus({ preventScroll: true });
  }

  /** Highlights the lines of words that match. */
  findWords(matches) {
    for (const [place, phrase] of this.clip?.phrases.entries() ?? []) {
      this.words.children[place].classList.toggle("strong", Boolean(matches(phrase[3])));
    }
  }

  mark(moment) {
    if (this.timeline) this.timeline.chosen = moment;
    markCurrent(this.list, this.list.children[this.moments.indexOf(moment)]);
  }

  /** Shows where a time is, on the timeline and in the words. Null is nowhere. */
  point(time) {
    this.timeline?.point(time);
    if (!this.clip || time === null) return;
    const place = this.clip.phrases.findLastIndex(([, start]) => start <= time);
    markCurrent(this.words, this.words.children[place]);
  }
}
