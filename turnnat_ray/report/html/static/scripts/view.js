// The stretch of time that a row's timelines show. A pair's two share it, so they stay in line.

const LEAST_VIEW_S = 3;
const DRAG_PIXELS = 5;

export class View {
  constructor([first, last], onChange) {
    Object.assign(this, { first, last: Math.max(last, first + 1), onChange });
    this.start = first;
    this.length = this.last - first;
    /** Whether it goes along with the audio, which it does until someone moves it. */
    this.follows = true;
  }

  get end() {
    return this.start + this.length;
  }

  set(start, length) {
    this.length = Math.min(Math.max(length, LEAST_VIEW_S), this.last - this.first);
    this.start = Math.max(this.first, Math.min(start, this.last - this.length));
    this.onChange();
  }

  fit() {
    this.set(this.first, Infinity);
  }

  zoom(factor, time = this.start + this.length / 2) {
    const length = Math.max(this.length / factor, LEAST_VIEW_S);
    this.set(time - ((time - this.start) * length) / this.length, length);
  }

  centre([from, to], leastLength) {
    const length = Math.max(to - from, leastLength);
    this.set((from + to - length) / 2, length);
  }

  follow(time) {
    if (this.follows && (time > this.end || time < this.start))
      this.set(time - this.length / 10, this.length);
  }

  pan(seconds) {
    this.follows = false;
    this.set(this.start + seconds, this.length);
  }

  /** Lets an element be dragged and scrolled. A press that does not move is passed to `onTap`. */
  listenTo(element, timeAt, onTap) {
    let press = null;
    element.onpointerdown = (event) => {
      press =
        event.button === 0 ? { x: event.clientX, time: timeAt(event), target: event.target } : null;
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (!press) return;
      press.hasMoved ||= Math.abs(event.clientX - press.x) > DRAG_PIXELS;
      if (press.hasMoved) this.pan(press.time - timeAt(event));
    };
    element.onpointerup = () => {
      if (press && !press.hasMoved) onTap(press.time, press.target);
      press = null;
    };
    element.onpointercancel = () => {
      press = null;
    };
    const onWheel = (event) => {
      if (event.ctrlKey) this.zoom(Math.exp(-event.deltaY / 200), timeAt(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
        this.pan((event.deltaX * this.length) / element.clientWidth);
      else return;
      event.preventDefault();
    };
    element.addEventListener("wheel", onWheel, { passive: false });
  }
}
