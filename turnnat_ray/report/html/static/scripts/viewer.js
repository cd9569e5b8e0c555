// The chosen recording or pair, and the buttons that play it.

import { ALL_FAULTS, excerptOf } from "./catalog.js";
import { byId } from "./dom.js";
import { clock } from "./format.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { View } from "./view.js";

/** Zoomed to a moment, a second has this much room, so that its words can be read. */
const PIXELS_PER_S = 55;

export class Viewer {
  /** `onChoose` takes a row and a moment. */
  constructor(catalog, filters, onChoose) {
    Object.assign(this, { catalog, filters, onChoose, panels: [], notice: "" });
    this.player = new Player(byId("player"), catalog.data.sample_rate, () => this.update());
  }

  show(row) {
    if (row === this.row) return;
    const { clips } = row;
    const span = [clips[0]?.span_s[0] ?? 0, Math.max(0, ...clips.map((one) => one.span_s[1]))];
    const actions = {
      choose: (moment) => this.onChoose(row, moment),
      playFrom: (clip, time) => this.playFrom(clip, time),
    };
    this.row = row;
    this.view = new View(span, () => this.draw());
    this.panels = (clips.length ? clips : [null]).map(
      (clip) => new Panel(row, clip, this.view, this.catalog.data, actions),
    );
    byId("clips").replaceChildren(...this.panels.map((one) => one.element));
    byId("both").hidden =
      clips.length < 2 || !clips.every((clip) => excerptOf(clip, this.editOf(clip)));
    for (const id of ["zoom-in", "zoom-out", "fit"]) byId(id).disabled = !clips.length;
    this.moment = undefined;
    this.refilter();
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
    const hasTerms = (one) => catalog.everyRow.length > 1 || catalog.hasTerms(one, search);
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
      panel.findWords(
        (text) => search.trim() && catalog.hasTerms({ haystack: text.toLowerCase() }, search),
      );
    }
    this.draw();
  }

  /** Says how many of the row's faults or findings a large run's list leaves out. */
  unlisted() {
    const { moments, has_agent: hasAgent, n_moments: total } = this.row;
    const listed = moments.filter((one) => one.isFault || !hasAgent).length;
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

  /** Marks a moment and goes to it, or without one shows the whole row. */
  select(moment) {
    this.moment = moment;
    this.notice = moment && !moment.isPlayable ? "This report has no audio of that moment." : "";
    if (moment && !this.moments.includes(moment)) this.refilter();
    for (const panel of this.panels) panel.mark(moment);
    if (moment) this.goTo(moment.side, moment.heard);
    else {
      this.cursor = null;
      this.view.fit();
    }
    this.player.stop();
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
    if (isPlayable) this.play({ clip: this.row.clips[side], from: heard[0], to: heard[1] });
  }

  playFrom(clip, time) {
    const from = Math.max(time, clip.span_s[0]);
    const excerpt = excerptOf(clip, [from, from]);
    this.cursor = { clip, time: from };
    if (excerpt) return this.play({ clip, from, to: excerpt.span_s[1] });
    this.tell(`This report has no audio at ${clock(from)}.`);
  }

  editOf(clip) {
    return clip.edit_s ? this.catalog.around(clip.edit_s) : clip.span_s;
  }

  playBoth() {
    if (byId("both").hidden) return;
    this.play(
      ...this.row.clips.map((clip) => ({
        clip,
        from: this.editOf(clip)[0],
        to: this.editOf(clip)[1],
      })),
    );
  }

  /** Pauses or resumes; else plays the chosen moment, or from where the playhead stands. */
  toggle() {
    if (this.player.stretch) return this.player.toggle();
    if (this.moment?.isPlayable) return this.playMoment();
    const clip = this.cursor?.clip ?? this.row.clips.find((one) => one.excerpts.length);
    if (!clip?.excerpts.length) return;
    const time = this.cursor?.time ?? 0;
    const [start] = (clip.excerpts.find((one) => one.span_s[1] > time + 1) ?? clip.excerpts[0])
      .span_s;
    this.playFrom(clip, excerptOf(clip, [time, time + 1]) ? time : start);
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
    const { isPlaying, stretch, failure } = this.player;
    const hasAudio = this.row.clips.some((clip) => clip.excerpts.length);
    const what = stretch && this.row.clips.length > 1 ? `: ${stretch.clip.title}` : "";
    const state = stretch ? `${isPlaying ? "Playing" : "Paused"}${what}` : failure || this.notice;
    const status =
      hasAudio || this.notice
        ? state
        : `This report has no audio of this ${this.catalog.data.row_noun}.`;
    if (byId("status").textContent !== status) byId("status").textContent = status;
    byId("toggle").textContent = isPlaying ? "Pause" : stretch ? "Resume" : "Play";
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
