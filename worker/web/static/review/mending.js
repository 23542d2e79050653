// Turns what a reviewer does with slices, planes and phases into edits.
import { MOMENTS } from "./edits.js";
import { clamp } from "./stack.js";
import { CAVITY, count, holds } from "./ventricles.js";

const PLANE_STEP = 0.25;
const PLANE_GRAIN = 20;

export class Mending {
  constructor(view, edits) {
    Object.assign(this, { view, edits, stack: edits.stack });
  }

  // Volumes are set at ED and ES, so from any other phase the view goes to the nearer of them.
  toMoment(side = this.view.side) {
    const { phases } = this.stack;
    const extremes = this.edits.heart.phases[side];
    const [fromEd, fromEs] = extremes
      .map((phase) => Math.abs(phase - this.view.phase))
      .map((d) => Math.min(d, phases - d));
    const moment = fromEs < fromEd ? 1 : 0;
    this.view.set({ side, phase: extremes[moment], playing: false });
    return moment;
  }

  plane(side, moment, place) {
    const rounded = Math.round(place * PLANE_GRAIN) / PLANE_GRAIN;
    return { kind: "plane", side, moment, place: clamp(rounded, 0, this.stack.slices - 1) };
  }

  stepPlane(direction) {
    const moment = this.toMoment();
    const { side, phase } = this.view;
    const steps = this.edits.heart.ventricles.planes[side][phase] / PLANE_STEP;
    const next = direction > 0 ? Math.floor(steps) + 1 : Math.ceil(steps) - 1;
    this.edits.add(this.plane(side, moment, next * PLANE_STEP));
  }

  // What puts a slice in or out, if anything can. In the basal half, that is the valve plane.
  inOrOut(side, moment, slice) {
    const { ventricles, phases } = this.edits.heart;
    const phase = phases[side][moment];
    const drop = { kind: "drop", side, slice, phase };
    const dropped = [drop, { ...drop, phase: null }].find((edit) => this.edits.has(edit));
    if (dropped) return () => this.edits.remove(dropped);
    const images = ventricles.labels[phase];
    const first = ventricles.first(side, phase);
    const last = images.findLastIndex((image) => count(image, CAVITY[side]));
    if (holds(images[slice], side)) {
      return () => this.edits.add(slice < (first + last) / 2 ? this.plane(side, moment, slice + 1) : drop);
    }
    const offered = slice < first && holds(ventricles.offers[phase][slice], side);
    return offered ? () => this.edits.add(this.plane(side, moment, slice)) : null;
  }

  toggleSlice() {
    const moment = this.toMoment();
    const act = this.inOrOut(this.view.side, moment, this.view.slice);
    if (act) act();
    else this.view.set({ hint: "There is no outline to put in. Draw it with the brush." });
  }

  dropEverywhere() {
    const { side, slice } = this.view;
    if (this.edits.heart.ventricles.labels.some((images) => holds(images[slice], side))) {
      this.edits.add({ kind: "drop", side, slice, phase: null });
    } else this.view.set({ hint: `This slice is not in the ${side.toUpperCase()}.` });
  }

  setPhase(moment, measured) {
    const { side, phase } = this.view;
    const edit = { kind: "phase", side, moment, phase };
    this.view.set({ playing: false });
    if (this.edits.heart.phases[side][1 - moment] === phase) {
      this.view.set({ hint: `This phase is ${MOMENTS[1 - moment]}. Choose another.` });
    } else if (measured[side][moment] === phase) this.edits.remove(edit);
    else this.edits.add(edit);
  }
}
