// Every slice at ED and ES, each above its volumes, which are also its switches.
import { drawContours } from "./contours.js";
import { MOMENTS } from "./edits.js";
import { extent } from "./extents.js";
import { element, one, setup } from "./page.js";
import { cleared, drawPicture } from "./pictures.js";
import { range } from "./stack.js";
import { holds, LV, MYOCARDIUM, RV, SIDES } from "./ventricles.js";

const MARGIN_MM = 8;
const LEAST_ML = 0.05;

export class Montage {
  constructor(mending) {
    Object.assign(this, { mending, view: mending.view, edits: mending.edits, stack: mending.stack });
    const { centre, size } = extent(this.stack, this.stack.labels[setup.phases.lv[0]], [RV, MYOCARDIUM, LV]);
    Object.assign(this, { centre, sideMm: Math.max(...size) + MARGIN_MM });
    this.rows = MOMENTS.map((_, moment) => ({
      heading: element("div", { className: "moment" }),
      tiles: range(this.stack.slices).map((slice) => this.#tile(moment, slice)),
    }));
    const montage = one("#montage");
    montage.style.setProperty("--slices", this.stack.slices);
    montage.append(...this.rows.flatMap(({ heading, tiles }) => [heading, ...tiles.map(({ box }) => box)]));
    this.view.onDraw(() => this.#draw());
  }

  #tile(moment, slice) {
    const number = this.stack.sources[slice] + 1;
    const name = `${number} at ${MOMENTS[moment]}`;
    const open = (side) => this.view.set({ side, slice, phase: this.edits.heart.phases[side][moment], playing: false });
    const doubts = Object.entries(setup.bases)
      .filter(([, { key_slice: key }]) => key?.slice === number - 1 && key.moment === MOMENTS[moment])
      .map(([side]) => side.toUpperCase());
    const canvas = element("canvas");
    const doubt = doubts.length ? `, doubtful for the ${doubts.join(" and the ")}` : "";
    // The arrow keys choose slices, so Tab need not pass through every one.
    const picture = element(
      "button",
      { type: "button", className: "picture", tabIndex: -1, ariaLabel: `Slice ${name}${doubt}` },
      canvas,
    );
    Object.assign(picture.dataset, { number, doubts: doubts.join(" ") });
    picture.addEventListener("click", () => open(this.view.side));
    const switches = Object.keys(SIDES).map((side) => {
      const button = element("button", { type: "button", className: side, tabIndex: -1 });
      button.addEventListener("click", (event) => {
        if (event.detail > 1) return;
        open(side);
        this.mending.inOrOut(side, moment, slice)?.();
      });
      return { side, button };
    });
    const box = element(
      "div",
      { className: doubt ? "tile doubtful" : "tile" },
      picture,
      ...switches.map(({ button }) => button),
    );
    return { box, canvas, switches };
  }

  #draw() {
    const { heart, locked } = this.edits;
    const { side, window, contours } = this.view;
    const inputs = [heart, locked, side, window, contours, this.rows[0].tiles[0].canvas.clientWidth];
    const stale = inputs.some((input, index) => input !== this.drawn?.[index]);
    this.drawn = inputs;
    this.rows.forEach(({ heading, tiles }, moment) => {
      const phase = heart.phases[side][moment];
      for (const [slice, { box }] of tiles.entries()) {
        box.classList.toggle("chosen", slice === this.view.slice);
        box.classList.toggle("shown", slice === this.view.slice && phase === this.view.phase && !this.view.playing);
      }
      if (!stale) return;
      const ofSide = (each) =>
        element("small", { className: each }, `${each.toUpperCase()} ${heart.phases[each][moment] + 1}`);
      heading.replaceChildren(
        element("b", {}, MOMENTS[moment]),
        element("small", {}, "phase"),
        ofSide("lv"),
        ofSide("rv"),
        element("small", {}, "mL"),
      );
      for (const [slice, tile] of tiles.entries()) {
        this.#drawPicture(tile.canvas, phase, slice);
        for (const each of tile.switches) this.#fillSwitch(each, moment, slice);
      }
    });
  }

  #drawPicture(canvas, phase, slice) {
    const { stack, view } = this;
    const context = cleared(canvas);
    const scale = canvas.clientWidth / this.sideMm;
    context.scale(scale, scale);
    context.translate(...this.centre.map((middle) => this.sideMm / 2 - middle));
    context.scale(stack.spacing[1], stack.spacing[0]);
    drawPicture(context, stack.pixels[phase][slice], stack, view.window);
    if (view.contours)
      drawContours(context, this.edits.heart.ventricles.labels[phase][slice], stack, 1 / scale / stack.spacing[0]);
  }

  #fillSwitch({ side, button }, moment, slice) {
    const { ventricles, phases } = this.edits.heart;
    const phase = phases[side][moment];
    const inside = holds(ventricles.labels[phase][slice], side);
    const ml = ventricles.bySlice(side, phase)[slice];
    const possible = this.mending.inOrOut(side, moment, slice);
    const counts = this.stack.scaled && (inside || ml >= LEAST_ML);
    const word = inside ? "in" : "out";
    if (counts) button.textContent = `${inside ? "" : "+"}${Math.max(ml, 0).toFixed(1)}`;
    else button.textContent = possible ? word : "–";
    const place = `slice ${this.stack.sources[slice] + 1} at ${MOMENTS[moment]}`;
    button.ariaLabel = `${side.toUpperCase()} ${place}: ${button.textContent}${counts ? " mL" : ""}`;
    button.ariaPressed = inside;
    button.disabled = this.edits.locked || !possible;
    const partly = !inside && ml >= LEAST_ML ? "The valve plane cuts this slice, so a part of it counts. " : "";
    button.title =
      partly +
      (button.disabled ? "" : `Click to ${inside ? "leave it out of" : "put it in"} the ${side.toUpperCase()}.`);
  }
}
