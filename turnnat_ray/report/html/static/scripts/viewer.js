// The chosen recording or pair, and the buttons that play it.

import { ALL_FAULTS, excerptOf } from "./catalog.js";
import { byId } from "./dom.js";
import { clock } from "./format.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { searchable } from "./search.js";
import { View } from "./view.js";

/** Zoomed to a moment, a second has this much room, so that its words can be read. */
const PIXELS_PER_S = 55;

export class Viewer {
  /** `actions` has `choose(row, moment)` and `playFrom(clip, time)`. */
  constructor(catalog, filters, actions) {
    Object.assign(this, { catalog, filters, actions, panels: [], notice: "" });
    this.player = new Player(byId("player"), catalog.data.sample_rate, () => this.update());
  }

  show(row) {
    const { clips } = row;
    if (clips === this.clips) return;
    const span = [clips[0]?.span_s[0] ?? 0, Math.max(0, ...clips.map((one) => one.span_s[1]))];
    const actions = { ...this.actions, choose: (moment) => this.actions.choose(row, moment) };
    Object.assign(this, { row, clips });
    this.view = new View(span, () => this.draw());
    this.panels = (clips.length ? clips : [null]).map(
      (clip) => new Panel(row, clip, this.view, this.catalog, actions),
    );
    byId("clips").replaceChildren(...this.panels.map((one) => one.element));
    byId("both").hidden =
      clips.length < 2 || !clips.every((clip) => excerptOf(clip, this.focusOf(clip)));
    for (const id of ["zoom-in", "zoom-out", "fit"]) byId(id).disabled = !clips.length;
  }

  /** The row's moments that pass the filter, in order of time. */
  get moments() {
    return this.panels.flatMap((panel) => panel.moments);
  }

  /** Returns the moment after or before the chosen one, or else the playhead. */
  neighbour(by) {
    const { moments, moment, position } = this;
    if (moment) return moments[moments.indexOf(moment) + by];
    const time = position?.time ?? -1;
    return by > 0
      ? moments.find((one) => one.start_s > time)
      : moments.findLast((one) => one.start_s < time);
  }

  refilter() {
    const { catalog, row, moment } = this;
    const { kind, speaker, search } = this.filters.now;
    // People make no faults, so their findings show in place of those.
    const filter = { speaker, kind: kind === ALL_FAULTS && !row.has_agent ? "" : kind };
    // In a longer list, a search may have found the recording by its name or by other words.
    const matches = catalog.matcher(search);
    const hasTerms = (one) => !catalog.isOfOne || matches(one.haystack);
    const passes = (one) => one === moment || (catalog.fits(one, filter) && hasTerms(one));
    for (const [side, panel] of this.panels.entries()) {
      const own = row.moments
        .filter((one) => one.side === side)
        .sort((a, b) => a.start_s - b.start_s);
      const isFiltered = own.some((one) => one.isFault || !row.has_agent);
      const none = isFiltered
        ? "None of its moments passes the filter."
        : (panel.clip?.no_moments ?? "Nothing is listed for it.");
      const shown = own.filter(passes);
      panel.show(shown, this.unlisted() || (shown.length ? "" : none));
      panel.mark(moment);
      panel.findWords((text) => search.trim() && matches(searchable(text)));
    }
    this.draw();
  }

  /** Says how many of the row's faults or findings a large run's list leaves out. */
  unlisted() {
    const [total, listed] = [this.row.n_moments, this.catalog.nListed(this.row)];
    return total > listed
      ? `${listed} of its ${total} are listed; see ${this.catalog.data.where_all_moments}.`
      : "";
  }

  /** Shows a message until something else is chosen or played. */
  tell(notice) {
    this.notice = notice;
    this.player.stop();
  }

  draw(width) {
    for (const { timeline } of this.panels) timeline?.draw(width);
    this.point();
  }

  /** Goes to a moment, or else to a `side` and `time`, or else shows the whole row. */
  select(moment, place) {
    this.moment = moment;
    this.notice = moment && !moment.isPlayable ? this.whyUnheard("of that moment") : "";
    this.cursor = null;
    this.refilter();
    this.player.stop();
    if (moment) this.goTo(moment.side, moment.heard);
    else if (place) this.goTo(place.side, [place.time, place.time]);
    else this.view.fit();
  }

  whyUnheard(what) {
    const isLeftOut = !this.catalog.isServed && this.row.clips.some((clip) => clip.audio);
    return `This report has no audio ${what}.${isLeftOut ? " turnnat report --serve plays it." : ""}`;
  }

  goTo(side, span) {
    this.cursor = { clip: this.row.clips[side], time: span[0] };
    this.view.centre(span, byId("clips").clientWidth / PIXELS_PER_S);
  }

  play(...stretches) {
    this.notice = "";
    this.view.follows = true;
    this.player.play(...stretches);
  }

  playMoment() {
    const { side, heard, isPlayable } = this.moment;
    const clip = this.row.clips[side];
    if (isPlayable && clip) this.play({ clip, from: heard[0], to: heard[1] });
  }

  /** Leaves any moment, and plays on from a time. */
  playFrom(clip, from) {
    const excerpt = excerptOf(clip, [from, from]);
    this.moment = undefined;
    this.cursor = { clip, time: from };
    this.refilter();
    if (excerpt) this.play({ clip, from, to: excerpt.span_s[1] });
    else this.tell(this.whyUnheard(`at ${clock(from)}`));
  }

  focusOf(clip) {
    return clip.focus_s ? this.catalog.around(clip.focus_s) : clip.span_s;
  }

  playBoth() {
    if (byId("both").hidden) return;
    const stretch = (clip, [from, to] = this.focusOf(clip)) => ({ clip, from, to });
    this.play(...this.row.clips.map((clip) => stretch(clip)));
  }

  /** Pauses or resumes; else plays the chosen moment, or from the playhead, or from the start. */
  toggle() {
    if (this.player.stretch) return this.player.toggle();
    if (this.moment) return this.playMoment();
    if (this.cursor?.clip) return this.playFrom(this.cursor.clip, this.cursor.time);
    const clip = this.row.clips.find((one) => one.excerpts.length);
    if (clip) this.playFrom(clip, Math.max(clip.span_s[0], clip.excerpts[0].span_s[0]));
  }

  skip(seconds) {
    if (!this.player.stretch) return;
    this.view.follows = true;
    this.player.seek(this.player.time + seconds);
    this.point();
  }

  zoom(factor) {
    const time = this.position?.time;
    this.view.zoom(factor, this.view.start <= time && time <= this.view.end ? time : undefined);
  }

  get position() {
    const { stretch } = this.player;
    return stretch ? { clip: stretch.clip, time: this.player.time } : this.cursor;
  }

  point() {
    const { position } = this;
    for (const panel of this.panels)
      panel.point(position && position.clip === panel.clip ? position.time : null);
    const time = position?.clip ? clock(position.time) : "";
    if (byId("time").textContent !== time) byId("time").textContent = time;
  }

  /** Brings the buttons in line with the player. The status changes only with its state. */
  update() {
    const { isPlaying, isLoading, stretch, failure } = this.player;
    const hasAudio = this.row.clips.some((clip) => clip.excerpts.length);
    const what = stretch && this.row.clips.length > 1 ? `: ${stretch.clip.title}` : "";
    const doing = isLoading ? "Loading" : isPlaying ? "Playing" : "Paused";
    const state = stretch ? `${doing}${what}` : failure || this.notice;
    const status =
      hasAudio || this.notice
        ? state
        : `This report has no audio of this ${this.catalog.data.row_noun}.`;
    if (byId("status").textContent !== status) byId("status").textContent = status;
    byId("toggle").textContent = isPlaying || isLoading ? "Pause" : stretch ? "Resume" : "Play";
    byId("toggle").disabled = !hasAudio;
    cancelAnimationFrame(this.frame);
    this.animate();
  }

  animate() {
    this.point();
    if (!this.player.isPlaying) return;
    this.view.follow(this.player.time);
    this.frame = requestAnimationFrame(() => this.animate());
  }
}
