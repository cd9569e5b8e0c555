// Playing stretches of the report's excerpts, one after another.

import { excerptOf } from "./catalog.js";
import { wavOf } from "./wav.js";

export class Player {
  /** `onChange` is called when it starts, pauses or ends. */
  constructor(audio, sampleRate, onChange) {
    Object.assign(this, { audio, sampleRate, onChange, stretch: null, queue: [], failure: "" });
    // A tab in the background draws no frames, but these events still come.
    audio.ontimeupdate = () =>
      this.stretch && !audio.paused && this.time >= this.stretch.to && this.playNext();
    audio.onended = () => audio.ended && this.stretch && this.playNext();
    audio.onplay = onChange;
    audio.onpause = onChange;
  }

  get isPlaying() {
    return Boolean(this.stretch) && !this.audio.paused;
  }

  /** The place in the clip of `stretch`. */
  get time() {
    return this.stretch.excerpt.span_s[0] + this.audio.currentTime;
  }

  /** Each stretch is a clip with `from` and `to`, and lies within one of its excerpts. */
  play(...stretches) {
    this.queue = stretches;
    this.playNext();
  }

  stop() {
    this.play();
  }

  playNext() {
    const next = this.queue.shift();
    const excerpt =
      next && excerptOf(next.clip, [next.from, Math.max(next.from, next.clip.span_s[0])]);
    this.stretch = excerpt ? { ...next, excerpt } : null;
    this.failure = "";
    if (excerpt) {
      excerpt.url ??= URL.createObjectURL(wavOf(excerpt.mulaw, this.sampleRate));
      // An element that has failed stays so until it loads again.
      if (this.audio.src !== excerpt.url || this.audio.error) this.audio.src = excerpt.url;
      this.seek(next.from);
      this.resume();
    } else this.audio.pause();
    this.onChange();
  }

  /** Goes as near as the excerpt allows. Past the stretch's end, it then plays on. */
  seek(time) {
    const [start, end] = this.stretch.excerpt.span_s;
    if (time >= this.stretch.to) this.stretch.to = end;
    this.audio.currentTime = Math.min(Math.max(0, time - start), end - start);
  }

  async resume() {
    try {
      await this.audio.play();
    } catch (error) {
      if (error.name === "AbortError") return; // A later press took over.
      this.stretch = null;
      this.failure = `This browser did not play the audio: ${error.message}`;
      this.onChange();
    }
  }

  toggle() {
    if (this.audio.paused) this.resume();
    else this.audio.pause();
  }
}
