// One recording's timeline, and playing its excerpts.

const LANE = 28, CURVE = 76, PINS = 22, LABELS = 92;
const MIN_PIXELS_PER_S = 6, MAX_PIXELS_PER_S = 200, MAX_WIDTH = 200000;
const LEAD_IN_S = 2.5, LEAD_OUT_S = 2;

function clock(seconds) {
  const whole = Math.floor(seconds), two = (n) => String(n).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(whole % 60)}`;
}

/** Plays one excerpt at a time, and tells its timeline where it is. */
const player = {
  turn: 0,
  get audio() { return document.getElementById("player"); },

  stop() {
    this.turn += 1;
    this.audio.pause();
    this.onTime?.(null);
  },

  async play(excerpt, from, to, onTime) {
    this.stop();
    const { audio, turn } = this;
    excerpt.url ??= URL.createObjectURL(
      new Blob([Uint8Array.from(atob(excerpt.wav), (byte) => byte.charCodeAt(0))], { type: "audio/wav" }));
    if (audio.src !== excerpt.url) audio.src = excerpt.url;
    audio.currentTime = Math.max(0, from - excerpt.start);
    this.onTime = onTime;
    try {
      await audio.play();
    } catch (error) {
      if (error.name !== "AbortError") throw error; // A later click took over.
    }
    const follow = () => {
      if (turn !== this.turn) return;
      const now = excerpt.start + audio.currentTime;
      if (audio.paused || now >= to) return this.stop();
      onTime(now);
      requestAnimationFrame(follow);
    };
    follow();
  },
};

class Timeline {
  constructor(clip) {
    this.clip = clip;
    this.zoom = 1;
    this.curveTop = PINS + LANE * clip.lanes.length + 10;
    this.bottom = this.curveTop + (clip.lanes.length ? CURVE : 2 * CURVE);
    this.y = scale(0, clip.curve_most, this.bottom, this.curveTop);
    this.track = html("div", { class: "track" });
    this.hint = clip.excerpts.length ? "Click the timeline or a moment to listen" : "This report has no audio for this recording";
    this.status = html("span", { class: "status", role: "status" }, this.hint);
    this.stopButton = this.button("Stop", "Stop playing", () => player.stop());
    this.stopButton.hidden = true;
    this.buttons = clip.moments.map((moment, index) => this.momentButton(moment, index));
    this.element = html("div", { class: "clip" },
      html("div", { class: "bar" }, html("h3", {}, clip.title), html("small", {}, clip.note), this.status, this.stopButton,
        this.button("−", "Zoom out", () => this.zoomBy(0.5)), this.button("+", "Zoom in", () => this.zoomBy(2))),
      this.legend(),
      html("div", { class: "timeline" }, this.labels(), this.track),
      html("div", { class: "moments" }, ...(this.buttons.length ? this.buttons : [html("p", { class: "intro" }, clip.no_moments)])));
  }

  button(text, meaning, action) {
    const button = html("button", { type: "button", "aria-label": meaning, title: meaning }, text);
    button.onclick = action;
    return button;
  }

  momentButton(moment, index) {
    const quote = moment.quote ? [html("small", {}, moment.quote)] : [];
    const button = html("button", { type: "button" }, html("b", {}, `${index + 1}`), html("span", {}, moment.text, ...quote));
    button.onclick = () => this.playMoment(index);
    return button;
  }

  curveColour(index) { return this.clip.lanes.length ? "var(--soft)" : colour(index); }

  legend() {
    const { clip } = this;
    const entries = clip.curves.map((one, index) => [one.name, this.curveColour(index)]);
    if (clip.moments.length) entries.push([clip.moments_name, "var(--bad)"]);
    if (clip.band) entries.push([clip.band.name, clip.band.is_edit ? "var(--edit)" : "var(--human)"]);
    if (clip.points.length) entries.push(["● end of turn, ○ hold", "none"]);
    if (clip.excerpts.length) entries.push(["audio in this report", "var(--series-2)"]);
    return legend(entries);
  }

  labels() {
    const { clip } = this, labels = svg("svg", { width: LABELS, height: this.bottom + 26 });
    clip.lanes.forEach((lane, index) => {
      const name = label(LABELS - 8, PINS + LANE * (index + 0.5) + 4, shortened(lane.name, 12), "end");
      labels.append(fill(name, { class: "row" }, [tooltip(lane.name)]));
    });
    for (const mark of [0, ...clip.thresholds, clip.curve_most]) {
      labels.append(label(LABELS - 8, this.y(mark) + 4, `${mark}`, "end"));
    }
    labels.append(fill(label(0, this.y(clip.curve_most * 0.7), clip.curve_label, "start"), { class: "row" }, []));
    return labels;
  }

  box(from, to, y, height, attributes) {
    return svg("rect", { x: this.x(from), width: Math.max(2, this.x(to) - this.x(from)), y, height, ...attributes });
  }

  curvePath(one) {
    let pen = "M", path = "";
    one.values.forEach((value, index) => {
      if (value === one.no_value) { pen = "M"; return; }
      const time = one.times ? one.times[index] : this.clip.start + index / one.hz;
      path += `${pen}${this.x(time).toFixed(1)} ${this.y(Math.min(value * one.step, this.clip.curve_most)).toFixed(1)}`;
      pen = "L";
    });
    return path;
  }

  draw() {
    const { clip, bottom } = this, length = (clip.shown_s ?? clip.end - clip.start) || 1;
    const fitted = Math.max((this.track.clientWidth - 20) / length, MIN_PIXELS_PER_S);
    const perSecond = Math.min(fitted * this.zoom, Math.max(fitted, MAX_PIXELS_PER_S), MAX_WIDTH / length);
    this.zoom = perSecond / fitted;
    this.x = (time) => 10 + (time - clip.start) * perSecond;
    this.timeAt = (x) => clip.start + (x - 10) / perSecond;
    const plot = svg("svg", { width: Math.floor(length * perSecond + 20), height: bottom + 26 });
    const rule = (y, name) => svg("line", { class: name, x1: this.x(clip.start), x2: this.x(clip.end), y1: y, y2: y });

    const step = [1, 2, 5, 10, 30, 60].find((seconds) => seconds * perSecond >= 56) ?? 60;
    for (let time = Math.ceil(clip.start / step) * step; time <= clip.end; time += step) {
      plot.append(svg("line", { class: "grid", x1: this.x(time), x2: this.x(time), y1: PINS, y2: bottom }));
      plot.append(label(this.x(time) + (time === clip.start ? 3 : 0), bottom + 21, clock(time)));
    }
    plot.append(rule(bottom, "grid"), ...clip.thresholds.map((mark) => rule(this.y(mark), "reference")));
    if (clip.band) {
      const shade = clip.band.is_edit ? "var(--edit)" : "var(--human)";
      plot.append(this.box(...clip.band.span, PINS, bottom - PINS, { class: "band", fill: shade, opacity: 0.35 }));
    }
    for (const moment of clip.moments) {
      plot.append(this.box(moment.start, moment.end, PINS, bottom - PINS, { fill: "var(--bad)", opacity: 0.12 }));
    }
    clip.lanes.forEach((lane, index) => {
      for (let edge = 0; edge < lane.frames.length; edge += 2) {
        const [from, to] = [edge, edge + 1].map((at) => lane.frames[at] / lane.hz);
        plot.append(this.box(from, to, PINS + LANE * index + 4, LANE - 8, { class: "speech", rx: 3, fill: colour(index) }));
      }
    });
    clip.curves.forEach((one, index) => {
      plot.append(svg("path", { class: "curve", d: this.curvePath(one), fill: "none", stroke: this.curveColour(index), "stroke-width": 1.2, "stroke-linejoin": "round" }));
    });
    for (const [time, score, kind] of clip.points) {
      const dot = { class: "point", cx: this.x(time), cy: this.y(score), r: 4, stroke: "var(--ink)", fill: kind === "eot" ? "var(--ink)" : "var(--card)" };
      plot.append(svg("circle", dot, tooltip(`${clock(time)} ${kind === "eot" ? "end of turn" : "hold"}: ${score.toFixed(2)}`)));
    }
    for (const excerpt of clip.excerpts) {
      plot.append(this.box(excerpt.start, Math.min(excerpt.end, clip.end), bottom + 3, 3, { fill: "var(--series-2)", opacity: 0.7 }));
    }
    // The worst moment's pin goes on top.
    plot.append(...clip.moments.map((moment, index) => this.pin(moment, index)).reverse());
    this.playhead = svg("line", { class: "playhead", y1: PINS, y2: bottom, visibility: "hidden" });
    plot.append(this.playhead);
    plot.onclick = (event) => {
      const time = this.timeAt(event.clientX - plot.getBoundingClientRect().left);
      this.play(time, time, Infinity);
    };
    this.track.replaceChildren(plot);
  }

  pin(moment, index) {
    const cx = this.x((moment.start + moment.end) / 2);
    const number = fill(label(cx, 14, `${index + 1}`), { style: "fill:#fff;font-weight:700" }, []);
    const pin = svg("g", { class: "pin" }, tooltip(moment.text), svg("circle", { cx, cy: 10, r: 9, fill: "var(--bad)", stroke: "#fff" }), number);
    pin.onclick = (event) => { event.stopPropagation(); this.playMoment(index); };
    return pin;
  }

  zoomBy(factor) {
    const middle = this.timeAt(this.track.scrollLeft + this.track.clientWidth / 2);
    const whole = (this.track.clientWidth - 20) / (this.x(this.clip.end) - 10);
    this.zoom *= Math.max(factor, Math.min(1, whole));
    this.draw();
    this.centre(middle);
  }

  centre(time) { this.track.scrollLeft = this.x(time) - this.track.clientWidth / 2; }

  playMoment(index) {
    const { start, end } = this.clip.moments[index];
    this.buttons.forEach((button, own) => button.toggleAttribute("aria-current", own === index));
    this.centre(start);
    this.play(start, start - LEAD_IN_S, end + LEAD_OUT_S);
  }

  play(time, from, to) {
    const excerpt = this.clip.excerpts.find((one) => one.start <= time && time < one.end);
    if (excerpt) return player.play(excerpt, from, to, (now) => this.show(now));
    player.stop();
    if (this.clip.excerpts.length) this.status.textContent = `This report has no audio at ${clock(Math.max(0, time))}`;
  }

  show(now) {
    this.stopButton.hidden = now === null;
    this.status.textContent = now === null ? this.hint : `Playing ${clock(now)}`;
    const x = this.x(now ?? 0), { scrollLeft, clientWidth } = this.track;
    fill(this.playhead, { x1: x, x2: x, visibility: now === null ? "hidden" : "visible" }, []);
    if (now !== null && x > scrollLeft + clientWidth) this.centre(now);
  }
}
