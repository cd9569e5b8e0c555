// Playing stretches of audio one after another, from the report's excerpts or from its server.

import { excerptOf } from "./catalog.js";
import { fetchAudio } from "./server.js";
import { wavOf } from "./wav.js";

/** A server gives no more at a time. */
const PIECE_S = 60;
/** A piece that is shorter than was asked for by this much has met the recording's end. */
const SHORT_BY_S = 0.05;

export class Player {
  /** `onChange` is called when it starts, pauses or ends. */
  constructor(audio, sampleRate, onChange) {
    Object.assign(this, { audio, sampleRate, onChange, stretch: null, queue: [], failure: "" });
    // A tab in the background draws no frames, but these events still come.
    audio.ontimeupdate = () => this.isPlaying && this.time >= this.stretch.to && this.playNext();
    audio.onended = () => audio.ended && this.stretch?.piece && this.goOn();
    audio.onplay = onChange;
    audio.onpause = onChange;
  }

  get isLoading() {
    return Boolean(this.stretch) && !this.stretch.piece;
  }

  get isPlaying() {
    return Boolean(this.stretch?.piece) && !this.audio.paused;
  }

  /** The place in the clip of `stretch`. */
  get time() {
    const { piece, from } = this.stretch;
    return piece ? piece.span_s[0] + this.audio.currentTime : from;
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
    this.stretch = excerpt ? { ...next, piece: null } : null;
    this.failure = "";
    if (excerpt?.mulaw) {
      excerpt.url ??= URL.createObjectURL(wavOf(excerpt.mulaw, this.sampleRate));
      this.start(excerpt);
    } else {
      this.audio.pause();
      if (excerpt) this.fetchPiece(this.stretch);
    }
    this.onChange();
  }

  async fetchPiece(stretch) {
    const span = [stretch.from, Math.min(stretch.to, stretch.from + PIECE_S)];
    try {
      const wav = await fetchAudio(stretch.clip.audio, span);
      if (stretch !== this.stretch) return; // A later press took over.
      URL.revokeObjectURL(this.fetched?.url);
      this.fetched = { span_s: span, url: URL.createObjectURL(wav) };
      this.start(this.fetched);
    } catch (error) {
      if (stretch === this.stretch) this.fail(`The audio cannot be played: ${error.message}.`);
    }
  }

  start(piece) {
    this.stretch.piece = piece;
    // An element that has failed stays so until it loads again.
    if (this.audio.src !== piece.url || this.audio.error) this.audio.src = piece.url;
    this.audio.currentTime = Math.max(0, this.stretch.from - piece.span_s[0]);
    this.resume();
  }

  /** Goes on to the stretch's next piece, or else to the next stretch. */
  goOn() {
    const { piece, to } = this.stretch;
    const end = piece.span_s[1];
    if (piece === this.fetched && end < to && this.time > end - SHORT_BY_S)
      this.queue.unshift({ ...this.stretch, from: end });
    this.playNext();
  }

  /** Goes as near as the audio allows. Past the stretch's end, it then plays on. */
  seek(time) {
    const { stretch } = this;
    if (!stretch.piece) return;
    const [start, end] = stretch.piece.span_s;
    const isFetched = stretch.piece === this.fetched;
    // With another stretch waiting, a skip past the end goes to that.
    if (time >= stretch.to && !this.queue.length) stretch.to = isFetched ? Infinity : end;
    if (isFetched && time < stretch.to && (time < start || time >= end))
      this.play({ ...stretch, from: Math.max(0, time) }, ...this.queue);
    else this.audio.currentTime = Math.min(Math.max(0, time - start), end - start);
  }

  fail(failure) {
    Object.assign(this, { failure, stretch: null });
    this.onChange();
  }

  async resume() {
    try {
      await this.audio.play();
    } catch (error) {
      if (error.name === "AbortError") return; // A later press took over.
      this.fail(`This browser did not play the audio: ${error.message}`);
    }
  }

  toggle() {
    if (this.isLoading) this.stop();
    else if (this.audio.paused) this.resume();
    else this.audio.pause();
  }
}
