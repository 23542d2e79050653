// Grey values on a canvas, through the window.

const HEAT = [
  [30, 20, 80],
  [120, 30, 120],
  [205, 65, 85],
  [250, 150, 30],
  [250, 250, 160],
];

const scratches = new Map();

function heat(value, channel) {
  const place = (Math.min(value, 254) / 255) * (HEAT.length - 1);
  const low = Math.floor(place);
  return HEAT[low][channel] + (place - low) * (HEAT[low + 1][channel] - HEAT[low][channel]);
}

function scratch(rows, columns) {
  const key = `${rows} ${columns}`;
  if (!scratches.has(key)) {
    const context = new OffscreenCanvas(columns, rows).getContext("2d");
    scratches.set(key, { context, picture: new ImageData(columns, rows) });
  }
  return scratches.get(key);
}

// A pixel covers one unit of the context, from `[x, y]` on.
export function drawPicture(context, grey, { rows, columns }, window, { at = [0, 0], saliency } = {}) {
  const { context: small, picture } = scratch(rows, columns);
  const { data } = picture;
  const shades = new Uint8ClampedArray(256).map((_, value) => 127.5 + ((value - window.level) * 255) / window.width);
  for (let pixel = 0; pixel < grey.length; pixel++) {
    const shade = shades[grey[pixel]];
    for (let channel = 0; channel < 3; channel++) {
      data[4 * pixel + channel] = saliency?.length ? (shade + heat(saliency[pixel], channel)) / 2 : shade;
    }
    data[4 * pixel + 3] = 255;
  }
  small.putImageData(picture, 0, 0);
  context.imageSmoothingQuality = "high";
  context.drawImage(small.canvas, ...at);
}

// Gives a cleared context that has a pixel for each of the screen's, and counts in CSS pixels.
export function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
