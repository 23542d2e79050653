// The large view of one slice, and the tools that draw on it.
import { drawContours } from "./contours.js";
import { MOMENTS } from "./edits.js";
import { one, setup } from "./page.js";
import { drawPicture } from "./pictures.js";
import { clamp } from "./stack.js";
import { brush, pusher, Stroke } from "./strokes.js";
import { SIDES } from "./ventricles.js";
import { Viewport } from "./viewport.js";

const FLOW = "#ffe650";
const PAN_PIXELS = 24;

export class ShortAxis {
  fields = [];
  brushMm = 3;

  constructor(view, edits) {
    Object.assign(this, { view, edits, stack: edits.stack });
    const canvas = one("#short-axis canvas");
    this.port = new Viewport(canvas, view, { grab: (point) => this.#stroke(point) });
    canvas.addEventListener("pointermove", (event) => this.#point(this.port.pointAt(event)));
    canvas.addEventListener("pointerleave", () => this.#point(null));
    this.reset();
    view.onDraw(() => this.#draw());
  }

  reset() {
    const size = [this.stack.columns * this.stack.spacing[1], this.stack.rows * this.stack.spacing[0]];
    this.port.frame({ size, centre: size.map((side) => side / 2) });
  }

  wholeField() {
    const { field, corner, spacing } = this.stack;
    this.port.frame({
      size: [1, 0].map((axis) => field[axis] * spacing[axis]),
      centre: [1, 0].map((axis) => (field[axis] / 2 - corner[axis]) * spacing[axis]),
    });
  }

  resizeBrush(factor) {
    this.brushMm = clamp(this.brushMm * factor, Math.max(...this.stack.spacing) * 0.75, 15);
    this.#point(this.pointer ?? this.port.centre);
  }

  // From the keyboard: it moves the tool if there is one, and otherwise the image.
  shift(right, down) {
    const [x, y] = this.pointer ?? this.port.centre;
    if (this.view.tool) this.#point([x + right * this.stack.spacing[1], y + down * this.stack.spacing[0]]);
    else this.port.pan(right * PAN_PIXELS, down * PAN_PIXELS);
  }

  applyTool() {
    this.#stroke(this.pointer ?? this.port.centre)?.end();
  }

  get #labels() {
    return this.edits.heart.ventricles.labels[this.view.phase][this.view.slice];
  }

  #point(point) {
    this.pointer = point;
    if (this.view.tool) this.view.redraw();
  }

  #tip(point) {
    return this.view.tool === "push"
      ? pusher(this.stack, this.#labels, point)
      : brush(Number(one("#paint").value), this.brushMm);
  }

  #stroke(point) {
    const { tool, phase, slice } = this.view;
    if (!tool || this.edits.locked) return null;
    this.view.set({ playing: false, contours: true });
    this.held = this.#tip(point);
    if (!this.held) return { move() {}, end: () => this.view.set({ hint: "Press nearer to a contour." }) };
    const stroke = new Stroke(this.stack, this.#labels, this.held, { tool, phase, slice });
    const move = (to) => {
      stroke.to(to);
      this.edits.show(stroke.edit);
    };
    move(point);
    const end = () => {
      this.held = null;
      if (stroke.edit) this.edits.add(stroke.edit);
    };
    return { move, end };
  }

  #draw() {
    const { stack, view } = this;
    const { phase, slice } = view;
    const context = this.port.begin();
    context.save();
    context.scale(stack.spacing[1], stack.spacing[0]);
    const line = 1.6 / this.port.scale / stack.spacing[0];
    const field = this.fields[slice];
    if (field?.frame(phase))
      drawPicture(context, field.frame(phase), field, view.window, { at: [-stack.corner[1], -stack.corner[0]] });
    const saliency = view.saliency ? stack.saliency[slice][setup.phases.lv.indexOf(phase)] : null;
    drawPicture(context, stack.pixels[phase][slice], stack, view.window, { saliency });
    if (view.contours) this.#drawContours(context, line);
    if (view.flow) this.#drawFlow(context, line);
    context.restore();
    if (view.tool && this.pointer) this.#drawTip(context);
    one("#place").textContent = this.#place();
    this.port.canvas.classList.toggle("drawing", Boolean(view.tool));
  }

  #place() {
    const { phase, slice, side, playing, timed, saliency, flow } = this.view;
    const moment = MOMENTS[this.edits.heart.phases[side].indexOf(phase)];
    const lines = [
      `Slice ${this.stack.sources[slice] + 1} of ${this.stack.slices}`,
      `Phase ${phase + 1} of ${this.stack.phases}${moment && !playing ? ` (${side.toUpperCase()} ${moment})` : ""}`,
      playing && !timed && "Heart rate unknown: played at 60/min",
      saliency && !setup.phases.lv.includes(phase) && "Saliency is for ED and ES",
      flow && !this.stack.paths[slice].length && "No flow on this slice",
    ];
    return lines.filter(Boolean).join("\n");
  }

  #drawContours(context, line) {
    const { ventricles } = this.edits.heart;
    const { phase, slice } = this.view;
    const justAbove = Object.keys(SIDES).filter((side) => ventricles.first(side, phase) === slice + 1);
    const codes = justAbove.flatMap((side) => SIDES[side]);
    context.setLineDash([2 * line, 3 * line]);
    drawContours(context, ventricles.offers[phase][slice], this.stack, line, codes);
    context.setLineDash([]);
    drawContours(context, this.#labels, this.stack, line);
  }

  #drawFlow(context, line) {
    const paths = this.stack.paths[this.view.slice];
    Object.assign(context, { strokeStyle: FLOW, fillStyle: FLOW, lineWidth: line });
    for (const [point, [row, column]] of (paths[this.view.phase] ?? []).entries()) {
      const [fromRow, fromColumn] = paths[setup.phases.lv[0]][point];
      context.stroke(new Path2D(`M${fromColumn + 0.5} ${fromRow + 0.5}L${column + 0.5} ${row + 0.5}`));
      context.fillRect(column + 0.1, row + 0.1, 0.8, 0.8);
    }
  }

  #drawTip(context) {
    const tip = this.held ?? this.#tip(this.pointer);
    Object.assign(context, { strokeStyle: "white", lineWidth: 1 / this.port.scale });
    context.beginPath();
    context.arc(...this.pointer, tip?.radius ?? 1, 0, 2 * Math.PI);
    context.stroke();
  }
}
