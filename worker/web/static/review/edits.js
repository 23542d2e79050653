// The reviewer's pending edits, and the heart that they add up to. Any one can be taken out again.
//
//   { kind: "phase", side, moment, phase }        moment is 0 for ED and 1 for ES
//   { kind: "plane", side, moment, place }
//   { kind: "drop", side, slice, phase }          in every phase, if phase is null
//   { kind: "stroke", tool, slice, phase, pixels, sides }
//   { kind: "body", key, value }
//   { kind: "overrule", code }
import { lasting } from "./memory.js";
import { setup } from "./page.js";
import { range } from "./stack.js";
import { holds, SIDES, Ventricles, without } from "./ventricles.js";

export const MOMENTS = ["ED", "ES"];

// An edit takes the place of an earlier one of the same thing.
function subject({ kind, side, moment, slice, phase, key, code }) {
  return kind === "stroke" ? null : [kind, side, moment, slice, kind === "drop" && phase, key, code].join();
}

function painted(image, { pixels, sides }) {
  // A stroke on a ventricle must not bring back a slice that a plane has since left out.
  const gone = sides.filter((side) => !holds(image, side)).flatMap((side) => SIDES[side]);
  const made = image.slice();
  for (const [pixel, code] of pixels) if (!gone.includes(code)) made[pixel] = code;
  return made;
}

// In the worker's order: phases, then planes, then images.
function applied(stack, edits) {
  const of = (kind) => edits.filter((edit) => edit.kind === kind);
  const phases = structuredClone(setup.phases);
  for (const { side, moment, phase } of of("phase")) phases[side][moment] = phase;
  let cut = new Ventricles(stack);
  for (const [side, planes] of Map.groupBy(of("plane"), (edit) => edit.side)) {
    cut = cut.withPlane(side, phases[side], new Map(planes.map(({ moment, place }) => [moment, place])));
  }
  const labels = cut.labels.map((images) => [...images]);
  for (const edit of edits) {
    const { kind, slice, side } = edit;
    if (kind === "stroke") labels[edit.phase][slice] = painted(labels[edit.phase][slice], edit);
    if (kind !== "drop") continue;
    for (const phase of edit.phase === null ? range(stack.phases) : [edit.phase]) {
      labels[phase][slice] = without(labels[phase][slice], side);
    }
  }
  const redrawn = labels.flatMap((images, phase) =>
    images.flatMap((image, slice) => (image === cut.labels[phase][slice] ? [] : [{ phase, slice, image }])),
  );
  const body = Object.fromEntries(of("body").map(({ key, value }) => [key, value]));
  return { phases, redrawn, body, ventricles: redrawn.length ? cut.redrawn(labels) : cut };
}

async function encoded(image) {
  const stream = new Blob([image]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export const keptEdits = lasting("edits");

export class Edits extends EventTarget {
  // While the worker measures them, they stay as they were sent.
  locked = !setup.editable;

  constructor(stack) {
    super();
    this.stack = stack;
    this.list = keptEdits.get() ?? [];
    this.heart = this.unedited = applied(stack, []);
    keptEdits.inOtherTab(() => {
      this.list = keptEdits.get() ?? [];
      this.show();
    });
  }

  #with(edit) {
    return [...this.list.filter((other) => !subject(edit) || subject(other) !== subject(edit)), edit];
  }

  ifAdded(edit) {
    return applied(this.stack, this.#with(edit));
  }

  // With the edit of a drag that is under way, if one is given. Otherwise the heart has settled.
  show(edit) {
    this.heart = edit ? this.ifAdded(edit) : applied(this.stack, setup.editable ? this.list : []);
    this.dispatchEvent(new Event("change"));
    if (!edit) this.dispatchEvent(new Event("settled"));
  }

  add(edit) {
    if (!this.locked) this.replace(this.#with(edit));
  }

  // Also by an edit's subject alone, without its value.
  remove(edit) {
    this.replace(this.list.filter((other) => other !== edit && !(subject(edit) && subject(other) === subject(edit))));
  }

  has(edit) {
    return this.list.some((other) => subject(other) === subject(edit));
  }

  replace(list) {
    if (this.locked && setup.editable) return;
    this.list = list;
    keptEdits.set(list);
    this.show();
  }

  // The body of a request for a correction.
  async changes() {
    const { phases, redrawn, body } = this.heart;
    const of = (kind) => this.list.filter((edit) => edit.kind === kind);
    const changes = {
      ...body,
      overrule: of("overrule").map(({ code }) => code),
      planes: of("plane").map(({ side, moment, place }) => ({
        side,
        moment: ["ed", "es"][moment],
        slices_above: place,
      })),
      images: await Promise.all(
        redrawn.map(async ({ phase, slice, image }) => ({
          phase,
          slice: this.stack.sources[slice],
          labels: await encoded(image),
        })),
      ),
    };
    ["ed_phase", "es_phase"].forEach((key, moment) => {
      const [lv, rv] = [phases.lv[moment], phases.rv[moment]];
      const moved = lv !== setup.phases.lv[moment];
      if (moved) changes[key] = lv;
      // Left unsaid, the RV's phase would follow the LV's, or a contour that was redrawn there.
      if (moved || rv !== setup.phases.rv[moment] || (redrawn.length && rv !== lv)) changes[`rv_${key}`] = rv;
    });
    return changes;
  }
}
