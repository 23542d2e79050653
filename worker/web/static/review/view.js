// What the reviewer is looking at. Everything on screen is drawn again, once a frame, as it changes.
import { remembered } from "./memory.js";
import { setup } from "./page.js";
import { clamp } from "./stack.js";

export const PLAIN_WINDOW = { level: 128, width: 255 };
const UNTIMED_BEAT_MS = 1000;

// It outlasts a correction, so that the new revision opens where the reviewer was.
const kept = remembered(`view of ${setup.study}`);

export class View {
  side = "lv";
  contours = true;
  saliency = false;
  flow = false;
  playing = false;
  window = PLAIN_WINDOW;
  tool = null;
  hint = "";
  #painters = [];
  #frame = null;
  #start;

  constructor(stack, place) {
    const rate = setup.values.body_heart_rate_bpm;
    this.phaseMs = stack.phaseMs || (rate ? 60_000 / rate : UNTIMED_BEAT_MS) / stack.phases;
    this.timed = Boolean(stack.phaseMs || rate);
    this.stack = stack;
    this.set({ ...place, ...kept.get() });
    kept.forget();
  }

  keep() {
    kept.set({ side: this.side, slice: this.slice, phase: this.phase, window: this.window });
  }

  set(changes) {
    Object.assign(this, { hint: "" }, changes);
    this.phase = (this.phase + this.stack.phases) % this.stack.phases;
    this.slice = clamp(this.slice, 0, this.stack.slices - 1);
    if (changes.playing) this.#start = performance.now() - this.phase * this.phaseMs;
    this.redraw();
  }

  moveWindow(level, width) {
    this.set({
      window: { level: clamp(this.window.level + level, 0, 255), width: clamp(this.window.width + width, 8, 512) },
    });
  }

  onDraw(painter) {
    this.#painters.push(painter);
  }

  redraw() {
    this.#frame ??= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#frame = null;
    for (const paint of this.#painters) paint();
    if (this.playing) requestAnimationFrame(this.#tick);
  }

  // By the clock and not by counting frames, so that a slow computer skips phases and keeps the rate.
  #tick = () => {
    if (!this.playing || this.#frame) return;
    const phase = Math.floor((performance.now() - this.#start) / this.phaseMs) % this.stack.phases;
    if (phase === this.phase) {
      requestAnimationFrame(this.#tick);
      return;
    }
    this.phase = phase;
    this.#draw();
  };
}
