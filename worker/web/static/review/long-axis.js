// A long-axis view, with the slices, the contours' crossings and the valve planes, which can be dragged.
import { colour } from "./contours.js";
import { element, one, setup } from "./page.js";
import { levelOf, placeOf } from "./sections.js";
import { range } from "./stack.js";
import { CAVITY, LV, MYOCARDIUM, RV, SIDES } from "./ventricles.js";
import { Viewport } from "./viewport.js";

const GRIP_PIXELS = 9;
const MARGIN_MM = 22;
const ATRIA_MM = 40;
const FAR_MM = 1000;

export class LongAxis {
  constructor(pane, sections, number, mending) {
    Object.assign(this, { mending, view: mending.view, edits: mending.edits, stack: mending.stack });
    const [canvas, choice] = [one("canvas", pane), one("select", pane)];
    this.port = new Viewport(canvas, this.view, {
      grab: (point) => this.#grab(point),
      click: ([, v]) => this.view.set({ slice: Math.floor(placeOf(this.stack, this.section, v)) }),
    });
    canvas.addEventListener("pointermove", (event) =>
      canvas.classList.toggle("gripping", Boolean(this.#planeAt(this.port.pointAt(event)))),
    );
    choice.append(...sections.map(({ name }, index) => element("option", { selected: index === number }, name)));
    const choose = () => {
      this.section = sections[choice.selectedIndex];
      this.reset();
    };
    choice.addEventListener("change", choose);
    choose();
    this.view.onDraw(() => this.#draw());
  }

  reset() {
    const { centre, span } = this.section;
    const ends = this.stack.labels[setup.phases.lv[0]].flatMap(
      (labels, slice) => span(labels, slice, [RV, MYOCARDIUM, LV]) ?? [],
    );
    const [left, right] = [Math.min(centre - MARGIN_MM, ...ends), Math.max(centre + MARGIN_MM, ...ends)];
    const [top, bottom] = [this.#level(0) - ATRIA_MM, this.#level(this.stack.slices) + MARGIN_MM / 2];
    this.port.frame({
      centre: [(left + right) / 2, (top + bottom) / 2],
      size: [right - left + MARGIN_MM, bottom - top],
    });
  }

  #level(place) {
    return levelOf(this.stack, this.section, place);
  }

  // Each plane that this section meets, as wide as the ventricle is where it first meets it.
  #planes() {
    const { labels, planes } = this.edits.heart.ventricles;
    const { phase } = this.view;
    return Object.keys(SIDES).flatMap((side) => {
      const spans = labels[phase].map((image, slice) => this.section.span(image, slice, SIDES[side])).filter(Boolean);
      const ends = spans.slice(0, 3).flat();
      return ends.length
        ? { side, left: Math.min(...ends), right: Math.max(...ends), v: this.#level(planes[side][phase]) }
        : [];
    });
  }

  #planeAt([u, v]) {
    const reach = GRIP_PIXELS / this.port.scale;
    const away = (plane) => Math.hypot(v - plane.v, Math.max(plane.left - u, u - plane.right, 0));
    const [nearest] = this.#planes().sort((a, b) => away(a) - away(b));
    return nearest && away(nearest) < reach && !this.edits.locked ? nearest : null;
  }

  #grab(point) {
    const { side } = this.#planeAt(point) ?? {};
    if (!side) return null;
    const moment = this.mending.toMoment(side);
    let edit = null;
    const move = ([, v]) => {
      edit = this.mending.plane(side, moment, placeOf(this.stack, this.section, v));
      this.view.set({ slice: Math.floor(edit.place) });
      this.edits.show(edit);
    };
    return { move, end: () => edit && this.edits.add(edit) };
  }

  #draw() {
    const { view, section } = this;
    const context = this.port.begin();
    const pixel = 1 / this.port.scale;
    const line = (left, right, v, style, width) => {
      Object.assign(context, { strokeStyle: style, lineWidth: width * pixel });
      context.stroke(new Path2D(`M${left} ${v}H${right}`));
    };
    context.save();
    section.draw(context, view.phase, view.window);
    context.restore();
    const edge = this.port.centre[0] - (this.port.canvas.clientWidth / 2) * pixel;
    context.font = `${11 * pixel}px system-ui`;
    for (const slice of range(this.stack.slices)) {
      const [v, chosen] = [this.#level(slice + 0.5), slice === view.slice];
      if (!view.contours && !chosen) continue;
      line(edge + 18 * pixel, FAR_MM, v, chosen ? "#ffffffcc" : "#ffffff30", 1);
      context.fillStyle = chosen ? "white" : "#c0c8d4";
      context.fillText(this.stack.sources[slice] + 1, edge + 3 * pixel, v + 4 * pixel);
      if (view.contours) this.#drawCrossings(context, slice, v, pixel);
    }
    for (const { side, left, right, v } of view.contours ? this.#planes() : []) {
      line(left, right, v, "black", 4.5);
      line(left, right, v, colour(CAVITY[side]), 2.5);
      context.fillStyle = colour(CAVITY[side]);
      if (setup.editable) context.fillRect((left + right) / 2 - 7 * pixel, v - 4 * pixel, 14 * pixel, 8 * pixel);
    }
  }

  #drawCrossings(context, slice, v, pixel) {
    const labels = this.edits.heart.ventricles.labels[this.view.phase][slice];
    for (const codes of [[RV], [MYOCARDIUM, LV], [LV]]) {
      context.fillStyle = colour(codes[0]);
      for (const u of this.section.span(labels, slice, codes) ?? []) {
        context.beginPath();
        context.arc(u, v, 2 * pixel, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }
}
