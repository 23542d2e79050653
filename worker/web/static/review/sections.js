// Planes along the heart: the study's long-axis cines, and cuts through the stack.
//
// Each is laid out in mm, with the slices level and the base on top. `inBox(u, v)` is a point's
// place in the short-axis box, and `slope * v` is its depth along the stack.
import { extent, pixelAt } from "./extents.js";
import { drawPicture } from "./pictures.js";
import { clamp, range } from "./stack.js";
import { LV, RV } from "./ventricles.js";

const REACH_MM = 110;
// A ventricle with less than this share of what a cine crosses is left out of its name.
const GRAZED = 0.1;

// Turned, but never mirrored.
function cine(stack, number, middle, sheets) {
  const { to_stack: matrix, shape } = stack.longAxis[number];
  const [rowMm, columnMm] = [0, 1].map((axis) => Math.hypot(...matrix.map((line) => line[axis])));
  const [byRow, byColumn, offset] = matrix[0].map((value) => value * stack.towardApex);
  const slope = Math.hypot(byRow / rowMm, byColumn / columnMm);
  const [down, right] = [byRow / rowMm / slope, byColumn / columnMm / slope];
  const laidOut = new DOMMatrix([down * columnMm, right * columnMm, -right * rowMm, down * rowMm, 0, offset / slope]);
  const inImage = laidOut.inverse();
  const inBox = (u, v) => {
    const { x: column, y: row } = inImage.transformPoint({ x: u, y: v });
    const along = (axis) => matrix[axis + 1][0] * row + matrix[axis + 1][1] * column + matrix[axis + 1][2];
    return [1, 0].map((axis) => along(axis) + (0.5 - stack.corner[axis]) * stack.spacing[axis]);
  };
  const v = (stack.faces[0] + stack.faces.at(-1)) / 2 / slope;
  const [origin, step] = [inBox(0, v), inBox(1, v)];
  const centre = (middle[0] - origin[0]) * (step[0] - origin[0]) + (middle[1] - origin[1]) * (step[1] - origin[1]);
  function draw(context, phase, window) {
    const sheet = sheets()[number];
    // By the share of the beat, since each cine has its own breath-hold and heart rate.
    const grey = sheet?.frame(Math.round((phase * shape[0]) / stack.phases) % shape[0]);
    context.setTransform(context.getTransform().multiply(laidOut));
    if (grey) drawPicture(context, grey, sheet, window, { at: [-0.5, -0.5] });
  }
  return { slope, centre, inBox, draw };
}

function cut(stack, name, middle, angle) {
  const inBox = (u) => [middle[0] + u * Math.cos(angle), middle[1] + u * Math.sin(angle)];
  const stepMm = Math.min(...stack.spacing);
  const shape = { rows: stack.slices, columns: Math.round((2 * REACH_MM) / stepMm) };
  const line = range(shape.columns).map((column) => pixelAt(stack, inBox((column + 0.5) * stepMm - REACH_MM)));
  function draw(context, phase, window) {
    const grey = stack.pixels[phase].flatMap((image) => line.map((pixel) => image[pixel] ?? 0));
    context.translate(-REACH_MM, stack.faces[0]);
    context.scale(stepMm, (stack.faces.at(-1) - stack.faces[0]) / stack.slices);
    drawPicture(context, grey, shape, window);
  }
  return { name, slope: 1, centre: 0, inBox, draw };
}

// The `v` of a place in the stack, which is counted in slices, and back.
export function levelOf({ faces }, section, place) {
  const slice = clamp(Math.floor(place), 0, faces.length - 2);
  return (faces[slice] + (place - slice) * (faces[slice + 1] - faces[slice])) / section.slope;
}

export function placeOf({ faces }, section, v) {
  const depth = v * section.slope;
  const above = faces.findLastIndex((face) => face <= depth);
  const slice = clamp(above, 0, faces.length - 2);
  return slice + (depth - faces[slice]) / (faces[slice + 1] - faces[slice]);
}

// For each slice, the pixels of the box along the line in which the section meets it.
function withLines(stack, section) {
  const us = range(2 * REACH_MM).map((step) => section.centre + step - REACH_MM);
  const lines = range(stack.slices).map((slice) => {
    const v = levelOf(stack, section, slice + 0.5);
    return us.map((u) => pixelAt(stack, section.inBox(u, v)));
  });
  // The first and the last `u` at which a slice has one of these labels.
  const span = (labels, slice, codes) => {
    const inside = us.filter((_, step) => codes.includes(labels[lines[slice][step]]));
    return inside.length ? [inside[0] - 0.5, inside.at(-1) + 0.5] : null;
  };
  return { ...section, span };
}

// The first two are shown: the cine that has most of both ventricles, and one of the LV alone.
export function sections(stack, edLabels, sheets) {
  const [lv, rv] = [LV, RV].map((code) => extent(stack, edLabels, [code]).centre);
  const angle = Math.atan2(lv[1] - rv[1], lv[0] - rv[0]);
  const crossed = ({ span }, code) =>
    edLabels.map((labels, slice) => span(labels, slice, [code]) ?? [0, 0]).reduce((sum, [a, b]) => sum + b - a, 0);
  const cines = stack.longAxis.map((_, number) => {
    const section = withLines(stack, cine(stack, number, lv, sheets));
    const mm = { LV: crossed(section, LV), RV: crossed(section, RV) };
    const names = Object.keys(mm).filter((side) => mm[side] > GRAZED * (mm.LV + mm.RV));
    return { ...section, mm, name: `Long axis ${number + 1}${names.length ? `: ${names.join(" and ")}` : ""}` };
  });
  const [both, ...others] = cines.sort((a, b) => b.mm.LV * b.mm.RV - a.mm.LV * a.mm.RV);
  others.sort((a, b) => b.mm.LV - b.mm.RV - (a.mm.LV - a.mm.RV));
  const cuts = [cut(stack, "Cut: LV and RV", lv, angle), cut(stack, "Cut: LV", lv, angle + Math.PI / 2)];
  return [...(both ? [both] : []), ...others, ...cuts.map((section) => withLines(stack, section))];
}
