// The worker's arithmetic of planes and volumes (pipeline/geometry/base.py), so that numbers follow
// an edit at once. An image of labels is never changed in place, which lets its counts be cached.
import { clamp, range } from "./stack.js";

export const [RV, MYOCARDIUM, LV] = [1, 2, 3];
export const SIDES = { lv: [MYOCARDIUM, LV], rv: [RV] };
export const CAVITY = { lv: LV, rv: RV };
const MYOCARDIUM_G_PER_ML = 1.05;

const counts = new WeakMap();
const sum = (values) => values.reduce((total, value) => total + value, 0);
const asStored = (cut) => Math.round(cut * 100) / 100;

export function count(image, code) {
  if (!counts.has(image)) {
    const found = [0, 0, 0, 0];
    for (let pixel = 0; pixel < image.length; pixel++) found[image[pixel]]++;
    counts.set(image, found);
  }
  return counts.get(image)[code];
}

export const holds = (image, side) => SIDES[side].some((code) => count(image, code));
export const without = (image, side) => image.map((code) => (SIDES[side].includes(code) ? 0 : code));

function firstOf(images, side) {
  const first = images.findIndex((image) => count(image, CAVITY[side]));
  return Math.max(first, 0);
}

export class Ventricles {
  constructor({ labels, offers, planes, cuts, voxelMl }) {
    Object.assign(this, { labels, offers, planes, cuts, voxelMl });
  }

  first(side, phase) {
    return firstOf(this.labels[phase], side);
  }

  discs(images, code) {
    return images.map((image, slice) => count(image, code) * this.voxelMl[slice]);
  }

  volume(code, phase) {
    return sum(this.discs(this.labels[phase], code)) + this.cuts[code][phase];
  }

  // What each slice adds to a cavity. The plane's cut belongs to the slice that it lies in.
  bySlice(side, phase) {
    const discs = this.discs(this.labels[phase], CAVITY[side]);
    const cut = this.cuts[CAVITY[side]][phase];
    discs[Math.max(0, this.first(side, phase) - (cut > 0 ? 1 : 0))] += cut;
    return discs;
  }

  values(side, [ed, es]) {
    const [edv, esv] = [ed, es].map((phase) => this.volume(CAVITY[side], phase));
    const values = { edv_ml: edv, esv_ml: esv, sv_ml: edv - esv, ef_percent: 100 * (1 - esv / edv) };
    if (side === "lv") values.mass_g = MYOCARDIUM_G_PER_ML * this.volume(MYOCARDIUM, ed);
    return Object.fromEntries(Object.entries(values).map(([key, value]) => [`${side}_${key}`, value]));
  }

  // `places` maps 0 (ED) or 1 (ES) to the number of slices above the plane.
  withPlane(side, extremes, places) {
    const [full, empty] = extremes.map((phase) => this.volume(CAVITY[side], phase));
    const old = this.planes[side];
    const made = new Ventricles({
      ...this,
      labels: [...this.labels],
      offers: [...this.offers],
      planes: { ...this.planes, [side]: [...old] },
      cuts: structuredClone(this.cuts),
    });
    for (const phase of range(old.length)) {
      const moment = extremes.indexOf(phase);
      const share = (full - this.volume(CAVITY[side], phase)) / Math.max(full - empty, 1);
      const emptied = moment < 0 ? clamp(share, 0, 1) : moment;
      const weights = [1 - emptied, emptied];
      const placed = sum([...places.keys()].map((at) => weights[at]));
      const shift = sum([...places].map(([at, place]) => weights[at] * (place - old[extremes[at]])));
      const plane = places.get(moment) ?? clamp(old[phase] + shift, 0, this.voxelMl.length);
      if (!placed) continue;
      made.#sort(side, phase, plane);
      for (const code of SIDES[side]) {
        const byMachine = this.volume(code, phase) - this.#below(code, phase, old[phase]);
        const total = this.#below(code, phase, plane) + (1 - placed) * byMachine;
        made.cuts[code][phase] = asStored(total - sum(made.discs(made.labels[phase], code)));
      }
    }
    return made;
  }

  #below(code, phase, plane) {
    const offered = this.discs(this.offers[phase], code);
    const discs = this.discs(this.labels[phase], code);
    return sum(discs.map((ml, slice) => (ml + offered[slice]) * clamp(slice + 1 - plane, 0, 1)));
  }

  // Puts each of a ventricle's outlines on its side of the plane.
  #sort(side, phase, plane) {
    const [labels, offers] = [[...this.labels[phase]], [...this.offers[phase]]];
    for (const slice of range(labels.length)) {
      const [source, target] = slice < Math.ceil(plane - 0.5) ? [labels, offers] : [offers, labels];
      const moving = source[slice];
      if (!holds(moving, side)) continue;
      target[slice] = target[slice].map((code, pixel) => (SIDES[side].includes(moving[pixel]) ? moving[pixel] : code));
      source[slice] = without(moving, side);
    }
    [this.labels[phase], this.offers[phase], this.planes[side][phase]] = [labels, offers, plane];
  }

  redrawn(labels) {
    const made = new Ventricles({
      ...this,
      labels,
      planes: structuredClone(this.planes),
      cuts: structuredClone(this.cuts),
    });
    for (const [side, codes] of Object.entries(SIDES)) {
      for (const phase of range(labels.length)) {
        const first = this.first(side, phase);
        const moved = made.first(side, phase) !== first;
        if (moved) made.planes[side][phase] = made.first(side, phase);
        for (const code of codes) {
          const [before, now] = [this, made].map((each) => count(each.labels[phase][first], code));
          const cut = this.cuts[code][phase];
          const scaled = cut < 0 && before !== now ? (cut * now) / Math.max(before, 1) : cut;
          made.cuts[code][phase] = moved ? 0 : asStored(scaled);
        }
      }
    }
    return made;
  }
}
