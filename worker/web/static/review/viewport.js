// A canvas that shows a plane measured in mm, with the gestures that every large view shares.
import { cleared } from "./pictures.js";
import { clamp } from "./stack.js";

const WHEEL_NOTCH = 50;
export const ZOOM_STEP = 1.25;

export class Viewport {
  // `grab` may take over a left drag, by returning its `move` and `end`.
  constructor(canvas, view, { grab, click }) {
    Object.assign(this, { canvas, view, grab, click });
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => view.redraw()).observe(canvas);
  }

  // `size` is the width and the height that must fit.
  frame({ centre, size }) {
    Object.assign(this, { centre, size, zoom: 1 });
    this.view.redraw();
  }

  get scale() {
    return this.zoom * Math.min(this.canvas.clientWidth / this.size[0], this.canvas.clientHeight / this.size[1]);
  }

  // Gives a cleared context that counts in mm.
  begin() {
    const context = cleared(this.canvas);
    context.translate(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2);
    context.scale(this.scale, this.scale);
    context.translate(-this.centre[0], -this.centre[1]);
    return context;
  }

  pointAt({ clientX, clientY }) {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    return [clientX - x - width / 2, clientY - y - height / 2].map(
      (offset, axis) => this.centre[axis] + offset / this.scale,
    );
  }

  pan(...pixels) {
    this.centre = this.centre.map((value, axis) => value - pixels[axis] / this.scale);
    this.view.redraw();
  }

  zoomBy(factor, about = this.centre) {
    const zoom = clamp(this.zoom * factor, 0.2, 12);
    this.centre = about.map((value, axis) => value + ((this.centre[axis] - value) * this.zoom) / zoom);
    this.zoom = zoom;
    this.view.redraw();
  }

  #turned = 0;

  #wheel(event) {
    event.preventDefault();
    const delta = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_NOTCH);
    if (event.ctrlKey) {
      this.zoomBy(ZOOM_STEP ** -clamp(delta / WHEEL_NOTCH, -1, 1), this.pointAt(event));
      return;
    }
    // A touchpad sends many small steps.
    this.#turned += delta;
    if (Math.abs(this.#turned) < WHEEL_NOTCH) return;
    this.view.set({ slice: this.view.slice + Math.sign(this.#turned) });
    this.#turned = 0;
  }

  #drag(down) {
    const pans = down.button !== 0 || down.shiftKey;
    const grabbed = !pans && this.grab(this.pointAt(down));
    const dragging = new AbortController();
    const on = (type, listener) => this.canvas.addEventListener(type, listener, { signal: dragging.signal });
    let last = down;
    this.canvas.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      const [right, lower] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (grabbed) grabbed.move(this.pointAt(event));
      else if (pans) this.pan(right, lower);
      else this.view.moveWindow(lower / 2, right);
      last = event;
    });
    on("lostpointercapture", () => {
      dragging.abort();
      if (grabbed) grabbed.end();
      else if (!pans && Math.hypot(last.clientX - down.clientX, last.clientY - down.clientY) < 3)
        this.click?.(this.pointAt(down));
    });
  }
}
