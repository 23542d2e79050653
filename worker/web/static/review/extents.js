// Where the heart lies in its box, as `[x, y]` in mm from the box's corner.

function* points({ columns, spacing }, images, codes) {
  for (const image of images) {
    for (let pixel = 0; pixel < image.length; pixel++) {
      if (codes.includes(image[pixel]))
        yield [((pixel % columns) + 0.5) * spacing[1], (Math.floor(pixel / columns) + 0.5) * spacing[0]];
    }
  }
}

// The middle and the size of the rectangle that holds these labels, or of the box if there are none.
export function extent(stack, images, codes) {
  const [low, high] = [Infinity, -Infinity].map((end) => [end, end]);
  for (const point of points(stack, images, codes)) {
    for (const axis of [0, 1])
      [low[axis], high[axis]] = [Math.min(low[axis], point[axis]), Math.max(high[axis], point[axis])];
  }
  const box = [stack.columns * stack.spacing[1], stack.rows * stack.spacing[0]];
  if (low[0] > high[0]) return { centre: box.map((side) => side / 2), size: box };
  return { centre: low.map((end, axis) => (end + high[axis]) / 2), size: low.map((end, axis) => high[axis] - end) };
}

// The pixel of the box at a point, or -1.
export function pixelAt({ rows, columns, spacing }, [x, y]) {
  const [row, column] = [Math.floor(y / spacing[0]), Math.floor(x / spacing[1])];
  return row >= 0 && column >= 0 && row < rows && column < columns ? row * columns + column : -1;
}
