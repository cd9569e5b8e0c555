// Drawing one clip: pins, a lane for each speaker with their words, and a plot below.

import { colour, fill, html, svg } from "./dom.js";
import { clock, shortened } from "./format.js";
import { shadeOf } from "./lines.js";

const PINS = 22;
const BAR = 16;
const WORDS = 16;
const STAGES = 16;
const AXIS = 26;
const LABELS = 66;
const MARGIN = 10;
const CHARACTER = 5.8;
const LEAST_TICK = 56;
const TICKS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

const label = (x, y, text, anchor, look = false) =>
  svg("text", { x, y, "text-anchor": anchor, class: look }, text);

export class Timeline {
  constructor(clip, view, frameHz) {
    Object.assign(this, { clip, view, frameHz, moments: [] });
    this.element = html("div", { class: "track" });
    this.legend = html("div", { class: "legend" });
    this.laneHeight = BAR + 6 + (clip.phrases.length ? WORDS : 0);
    this.stagesTop = PINS + this.laneHeight * clip.lanes.length;
    this.plotTop = this.stagesTop + (clip.stages.length ? STAGES : 0) + 8;
    this.bottom = this.plotTop + (clip.plot.points.length ? 110 : 50);
  }

  /** A server has all of the audio, so only a file's excerpts are drawn. */
  get embedded() {
    return this.clip.excerpts.filter((one) => one.mulaw);
  }

  show(moments) {
    this.moments = moments;
    this.legend.replaceChildren(...this.legendEntries());
  }

  x(time) {
    return LABELS + ((time - this.view.start) / this.view.length) * (this.width - LABELS - MARGIN);
  }

  y(value) {
    const { most } = this.clip.plot;
    return this.bottom - (Math.min(value, most) / most) * (this.bottom - this.plotTop);
  }

  timeAt(event) {
    const x = event.clientX - this.element.getBoundingClientRect().left;
    return this.view.start + ((x - LABELS) / (this.width - LABELS - MARGIN)) * this.view.length;
  }

  shows(from, to = from) {
    return to >= this.view.start && from <= this.view.end;
  }

  /** Returns a rectangle over the part of a stretch that is in view, if any. */
  box([from, to], y, height, attributes) {
    const [left, right] = [Math.max(from, this.view.start), Math.min(to, this.view.end)].map(
      (time) => this.x(time),
    );
    return (
      this.shows(from, to) &&
      svg("rect", { x: left, width: Math.max(2, right - left), y, height, ...attributes })
    );
  }

  *axis() {
    const { view, bottom } = this;
    const step =
      TICKS_S.find((seconds) => this.x(view.start + seconds) - LABELS >= LEAST_TICK) ??
      TICKS_S.at(-1);
    for (let time = Math.ceil(view.start / step) * step; time <= view.end; time += step) {
      const x = this.x(time);
      yield svg("line", { class: "grid", x1: x, x2: x, y1: PINS, y2: bottom });
      yield label(
        x,
        bottom + AXIS - 5,
        clock(time),
        x > this.width - 24 ? "end" : "middle",
        "tick",
      );
    }
    for (const {
      span_s: [from, to],
    } of this.embedded) {
      yield this.box([from, Math.min(to, this.clip.span_s[1])], bottom + 3, 3, { fill: colour(2) });
    }
  }

  *bands() {
    const { is_edit: isEdit, focus_s: focus, judged_from_s: judgedFrom } = this.clip;
    const band = (span, shade, opacity, look) =>
      this.box(span, PINS, this.bottom - PINS, { class: look, fill: shade, opacity });
    if (isEdit) yield band(focus, "var(--edit)", 0.3, "edit");
    if (judgedFrom) yield band([0, judgedFrom], "var(--human)", 0.4, "prompt");
    // Beside an edit, other shading would be taken for its mark.
    for (const one of this.moments.filter((one) => !isEdit || one === this.chosen))
      yield band([one.start_s, one.end_s], shadeOf(one), one === this.chosen ? 0.3 : 0.12, false);
  }

  *lane([name, frames], channel) {
    const top = PINS + this.laneHeight * channel + 3;
    yield fill(
      label(LABELS - 6, top + 12, shortened(name, 10), "end", "said"),
      {},
      svg("title", {}, name),
    );
    for (let edge = 0; edge < frames.length; edge += 2) {
      const span = [frames[edge] / this.frameHz, frames[edge + 1] / this.frameHz];
      yield this.box(span, top, BAR, { class: "speech", rx: 3, fill: colour(channel) });
    }
    const said = this.clip.phrases.filter(
      ([own, from, to]) => own === channel && this.shows(from, to),
    );
    for (const [place, [, from, , text]] of said.entries()) {
      const left = Math.max(LABELS, this.x(from));
      const room = Math.floor(
        ((said[place + 1] ? this.x(said[place + 1][1]) : this.width) - left - 4) / CHARACTER,
      );
      // A few letters of each line would only be clutter.
      if (room >= Math.min(text.length, 12))
        yield label(left, top + BAR + 12, shortened(text, room), "start", "said");
    }
  }

  *stages() {
    if (this.clip.stages.length) yield label(LABELS - 6, this.stagesTop + 12, "stages", "end");
    for (const [name, shade, span] of this.clip.stages) {
      const look = { class: "stage", fill: `var(--${shade})` };
      const bar = this.box(span, this.stagesTop + 2, STAGES - 4, look);
      if (bar)
        yield fill(bar, {}, svg("title", {}, `${name}: ${(span[1] - span[0]).toFixed(2)} s`));
    }
  }

  curve({ values, times, hz, step, no_value: noValue }, index) {
    const points = values.map((value, n) => [
      times ? times[n] : this.clip.span_s[0] + n / hz,
      value,
    ]);
    let pen = "M";
    let path = "";
    for (const [time, value] of points.filter(([time]) => this.shows(time))) {
      if (value !== noValue)
        path += `${pen}${this.x(time).toFixed(1)} ${this.y(value * step).toFixed(1)}`;
      pen = value === noValue ? "M" : "L";
    }
    return svg("path", { class: "curve", d: path, fill: "none", stroke: this.curveShade(index) });
  }

  curveShade(index) {
    return index ? colour(index + 2) : "var(--soft)";
  }

  *plot() {
    const { label: name, most, marks, curves, points } = this.clip.plot;
    const rule = (value, look) =>
      svg("line", {
        class: look,
        x1: LABELS,
        x2: this.width - MARGIN,
        y1: this.y(value),
        y2: this.y(value),
      });
    yield rule(0, "grid");
    yield* marks.map((mark) => rule(mark, "reference"));
    yield* marks.map((mark) => label(LABELS - 6, this.y(mark) + 4, `${mark}`, "end"));
    yield label(0, this.y(most / 2) + 4, name, "start");
    yield* curves.map((one, index) => this.curve(one, index));
    for (const [time, score, truth] of points.filter(([time]) => this.shows(time))) {
      const look = {
        class: "point",
        r: 4,
        stroke: "var(--ink)",
        fill: truth === "eot" ? "var(--ink)" : "var(--card)",
      };
      const tip = `${clock(time)} ${truth === "eot" ? "end of turn" : "pause"}: ${score.toFixed(2)}`;
      yield svg("circle", { cx: this.x(time), cy: this.y(score), ...look }, svg("title", {}, tip));
    }
  }

  pin(moment, place) {
    if (!this.shows(moment.start_s, moment.end_s)) return null;
    const cx = this.x(
      (Math.max(moment.start_s, this.view.start) + Math.min(moment.end_s, this.view.end)) / 2,
    );
    const shade = shadeOf(moment);
    const disc = svg("circle", {
      cx,
      cy: 10,
      r: 9,
      stroke: shade,
      fill: moment.isPlayable ? shade : "var(--card)",
    });
    const attributes = { class: moment.isPlayable ? "pin playable" : "pin", "data-place": place };
    return svg(
      "g",
      attributes,
      svg("title", {}, moment.text),
      disc,
      label(cx, 13.5, `${place + 1}`, "middle"),
    );
  }

  legendEntries() {
    const { clip } = this;
    const entries = clip.plot.curves.map((one, index) => [one.name, this.curveShade(index)]);
    entries.push(...new Map(clip.stages.map(([name, shade]) => [name, `var(--${shade})`])));
    if (clip.is_edit) entries.push(["where the edit is", "var(--edit)"]);
    if (clip.judged_from_s) entries.push(["prompt, not judged", "var(--human)"]);
    if (this.moments.some((one) => one.isFault)) entries.push(["fault", "var(--bad)"]);
    if (this.embedded.length) entries.push(["audio in this report", colour(2)]);
    const entry = ([name, shade]) =>
      html("span", {}, html("i", { style: `background:${shade}` }), name);
    const dots =
      clip.plot.points.length > 0 && html("span", {}, "● end of turn  ○ pause within a turn");
    const hasFindings = this.moments.some((one) => !one.isFault);
    const findings = hasFindings && html("span", {}, "① a finding, in its speaker's colour");
    return [...entries.map(entry), findings, dots].filter(Boolean);
  }

  draw(width = this.element.clientWidth) {
    this.width = width;
    this.playhead = svg("line", {
      class: "playhead",
      y1: PINS,
      y2: this.bottom,
      visibility: "hidden",
    });
    const lanes = this.clip.lanes.flatMap((lane, channel) => [...this.lane(lane, channel)]);
    const pins = this.moments.map((one, place) => this.pin(one, place));
    const parts = [
      ...this.axis(),
      ...this.bands(),
      ...lanes,
      ...this.stages(),
      ...this.plot(),
      ...pins,
      this.playhead,
    ];
    const frame = {
      viewBox: `0 0 ${width} ${this.bottom + AXIS}`,
      role: "img",
      "aria-label": "Who speaks when",
    };
    this.element.replaceChildren(svg("svg", frame, ...parts));
  }

  /** Puts the playhead at a time, or with null hides it. */
  point(time) {
    const x = this.x(time ?? 0);
    fill(this.playhead, {
      x1: x,
      x2: x,
      visibility: time !== null && this.shows(time) ? "visible" : "hidden",
    });
  }
}
