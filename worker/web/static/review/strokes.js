// One stroke of the brush, or one push of a contour. Points are `[x, y]` in mm from the box's corner.
import { holds, SIDES } from "./ventricles.js";

const PUSH_REACH_MM = 25;

function* pixelsNear({ rows, columns, spacing: [high, wide] }, [x, y], radius) {
  for (let row = Math.max(0, Math.floor((y - radius) / high)); row < Math.min(rows, (y + radius) / high); row++) {
    for (
      let column = Math.max(0, Math.floor((x - radius) / wide));
      column < Math.min(columns, (x + radius) / wide);
      column++
    ) {
      const distance = Math.hypot((column + 0.5) * wide - x, (row + 0.5) * high - y);
      if (distance <= radius) yield { pixel: row * columns + column, distance };
    }
  }
}

export const brush = (code, radius) => ({ code, radius, covers: (old) => old !== code });

// A disc that just reaches the nearest contour, and carries the tissue that it starts in across it.
export function pusher(stack, labels, point) {
  const near = [...pixelsNear(stack, point, PUSH_REACH_MM)].sort((a, b) => a.distance - b.distance);
  const code = labels[near[0]?.pixel];
  const beyond = near.find(({ pixel }) => labels[pixel] !== code);
  if (!beyond) return null;
  const radius = beyond.distance + Math.min(...stack.spacing) / 2;
  return { code, radius, covers: (old) => old === labels[beyond.pixel] };
}

export class Stroke {
  #pixels = new Map();

  constructor(stack, labels, tip, place) {
    Object.assign(this, { stack, labels, tip, place });
  }

  to(point) {
    const from = this.last ?? point;
    const steps = Math.max(1, Math.ceil((2 * Math.hypot(point[0] - from[0], point[1] - from[1])) / this.tip.radius));
    for (let step = 1; step <= steps; step++) {
      const between = from.map((value, axis) => value + ((point[axis] - value) * step) / steps);
      for (const { pixel } of pixelsNear(this.stack, between, this.tip.radius)) {
        if (this.tip.covers(this.labels[pixel])) this.#pixels.set(pixel, this.tip.code);
      }
    }
    this.last = point;
  }

  // A stroke that changes no pixel is no edit.
  get edit() {
    const sides = Object.keys(SIDES).filter((side) => holds(this.labels, side));
    return this.#pixels.size ? { kind: "stroke", ...this.place, sides, pixels: [...this.#pixels] } : null;
  }
}
