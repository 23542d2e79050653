// Smooth outlines of an image of labels, in its pixels.
import { setup } from "./page.js";
import { count, LV, MYOCARDIUM, RV } from "./ventricles.js";

// Taubin's pairs of steps, which take out the stairs without shrinking the outline.
const SMOOTHING = [0.5, -0.53];
const ROUNDS = 8;

const outlines = new WeakMap();

export const colour = (code) => `rgb(${setup.colours[code]})`;

// Closed walks along the edges of the pixels that are inside, as the middle of each edge.
function loops(inside, rows, columns) {
  const across = columns + 1;
  const onward = new Map();
  const edge = (from, to) => onward.set(from, [...(onward.get(from) ?? []), to]);
  const at = (row, column) =>
    row >= 0 && column >= 0 && row < rows && column < columns && inside(row * columns + column);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      if (!at(row, column)) continue;
      const corner = row * across + column;
      if (!at(row - 1, column)) edge(corner, corner + 1);
      if (!at(row, column + 1)) edge(corner + 1, corner + 1 + across);
      if (!at(row + 1, column)) edge(corner + 1 + across, corner + across);
      if (!at(row, column - 1)) edge(corner + across, corner);
    }
  }
  const found = [];
  for (const start of onward.keys()) {
    const points = [];
    for (let from = start; onward.get(from).length;) {
      const to = onward.get(from).pop();
      points.push([((from % across) + (to % across)) / 2, (Math.floor(from / across) + Math.floor(to / across)) / 2]);
      from = to;
    }
    if (points.length) found.push(points);
  }
  return found;
}

function smoothed(loop) {
  let points = loop;
  for (let step = 0; step < 2 * ROUNDS; step++) {
    points = points.map(([x, y], index, ring) => {
      const [before, after, pull] = [ring.at(index - 1), ring[(index + 1) % ring.length], SMOOTHING[step % 2]];
      return [x + pull * ((before[0] + after[0]) / 2 - x), y + pull * ((before[1] + after[1]) / 2 - y)];
    });
  }
  return points;
}

function outline(labels, code, { rows, columns }) {
  const path = new Path2D();
  const inside = code === MYOCARDIUM ? (pixel) => labels[pixel] >= code : (pixel) => labels[pixel] === code;
  for (const points of count(labels, code) ? loops(inside, rows, columns).map(smoothed) : []) {
    const halfway = (index) =>
      points.at(index - 1).map((value, axis) => (value + points[index % points.length][axis]) / 2);
    path.moveTo(...halfway(0));
    for (const [index, point] of points.entries()) path.quadraticCurveTo(...point, ...halfway(index + 1));
  }
  return path;
}

// `width` is in the image's pixels.
export function drawContours(context, labels, shape, width, codes = [RV, MYOCARDIUM, LV]) {
  if (!outlines.has(labels)) outlines.set(labels, {});
  const known = outlines.get(labels);
  context.lineWidth = width;
  for (const code of codes) {
    known[code] ??= outline(labels, code, shape);
    context.strokeStyle = colour(code);
    context.stroke(known[code]);
  }
}
