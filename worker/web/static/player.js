// Draws one image of the cine, with its overlays.

const HEAT = [[30, 20, 80], [120, 30, 120], [205, 65, 85], [250, 150, 30], [250, 250, 160]];
const BEAT_MS = 1000;
const RV = 1;
const MYOCARDIUM = 2;
const LV = 3;

const control = (id) => document.getElementById(id);

function heat(value, channel) {
  const place = (Math.min(value, 254) / 255) * (HEAT.length - 1);
  const low = Math.floor(place);
  return HEAT[low][channel] + (place - low) * (HEAT[low + 1][channel] - HEAT[low][channel]);
}

export class Player {
  constructor(url, cine, colours) {
    Object.assign(this, { url, cine, colours, slices: [], timer: null });
    this.ed = cine.ed_phase;
    this.es = cine.es_phase;
    this.canvas = document.querySelector("#player canvas");
    this.small = document.createElement("canvas");
    control("phase").value = this.ed;
    control("slice").value = Math.floor(cine.slices / 2);
    control("player").addEventListener("input", () => this.draw());
    control("play").addEventListener("click", () => this.togglePlay());
  }

  get phase() { return control("phase").valueAsNumber; }

  get slice() { return control("slice").valueAsNumber; }

  // The slice on show comes first; the rest follow.
  async load() {
    await this.fetchSlices(`?only=${this.slice}`);
    this.canvas.dataset.loaded = "first";
    await this.fetchSlices("");
    this.canvas.dataset.loaded = "all";
  }

  async fetchSlices(query) {
    const response = await fetch(this.url + query);
    if (!response.ok) throw new Error((await response.json()).detail);
    const buffer = await response.arrayBuffer();
    let offset = 4 + new DataView(buffer).getUint32(0, true);
    const head = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
    [this.rows, this.columns] = head.shape;
    for (const { index, lengths, paths } of head.slices) {
      const [images, labels, saliency] = lengths.map((length) => {
        offset += length;
        return new Uint8Array(buffer, offset - length, length);
      });
      this.slices[index] ??= { images, labels, saliency, paths };
    }
    const aspect = (this.rows * head.spacing[0]) / (this.columns * head.spacing[1]);
    this.canvas.height = Math.round(this.canvas.width * aspect);
    Object.assign(this.small, { width: this.columns, height: this.rows });
    this.draw();
  }

  image(name, frame, slice = this.slice) {
    const size = this.rows * this.columns;
    return this.slices[slice][name].subarray(frame * size, (frame + 1) * size);
  }

  goTo(phase, slice = this.slice) {
    control("phase").value = (phase + this.cine.phases) % this.cine.phases;
    control("slice").value = slice;
    this.draw();
  }

  togglePlay(play = this.timer === null) {
    clearInterval(this.timer);
    this.timer = play ? setInterval(() => this.goTo(this.phase + 1), BEAT_MS / this.cine.phases) : null;
    control("play").textContent = play ? "Pause" : "Play";
  }

  draw() {
    const name = { [this.ed]: " (ED)", [this.es]: " (ES)" }[this.phase] ?? "";
    control("place").value = `phase ${this.phase}${name}, slice ${this.slice + 1} of ${this.cine.slices}`;
    const context = this.canvas.getContext("2d");
    context.resetTransform();
    context.clearRect(0, 0, this.canvas.width, this.canvas.height);
    if (!this.slices[this.slice]) return;
    context.scale(this.canvas.width / this.columns, this.canvas.height / this.rows);
    context.lineWidth = (1.6 * this.columns) / this.canvas.width;
    this.drawPixels(context);
    if (control("contours").checked) this.drawContours(context);
    if (control("flow").checked) this.drawFlow(context);
  }

  drawPixels(context) {
    const width = control("window").valueAsNumber;
    const black = control("level").valueAsNumber - width / 2;
    const map = [this.cine.ed_phase, this.cine.es_phase].indexOf(this.phase);
    const saliency = control("saliency").checked && map >= 0 ? this.image("saliency", map) : [];
    const picture = new ImageData(this.columns, this.rows);
    this.image("images", this.phase).forEach((value, pixel) => {
      const grey = Math.max(0, Math.min(255, ((value - black) * 255) / width));
      for (let channel = 0; channel < 3; channel++) {
        picture.data[4 * pixel + channel] = saliency.length ? (grey + heat(saliency[pixel], channel)) / 2 : grey;
      }
      picture.data[4 * pixel + 3] = 255;
    });
    this.small.getContext("2d").putImageData(picture, 0, 0);
    context.imageSmoothingQuality = "high";
    context.drawImage(this.small, 0, 0);
  }

  // Along pixel edges, so that a reviewer sees exactly which pixels are counted.
  drawContours(context) {
    const labels = this.image("labels", this.phase);
    for (const code of [RV, MYOCARDIUM, LV]) {
      const inside = (pixel) => (code === MYOCARDIUM ? labels[pixel] >= code : labels[pixel] === code);
      context.beginPath();
      for (let pixel = 0; pixel < labels.length; pixel++) {
        const x = pixel % this.columns;
        const y = (pixel - x) / this.columns;
        if (inside(pixel) !== inside(pixel - 1)) context.rect(x, y, 0, 1);
        if (inside(pixel) !== inside(pixel - this.columns)) context.rect(x, y, 1, 0);
      }
      context.strokeStyle = `rgb(${this.colours[code]})`;
      context.stroke();
    }
  }

  drawFlow(context) {
    const { paths } = this.slices[this.slice];
    context.strokeStyle = context.fillStyle = "#ffe650";
    (paths[this.phase] ?? []).forEach(([row, column], point) => {
      const [fromRow, fromColumn] = paths[this.cine.ed_phase][point];
      context.beginPath();
      context.moveTo(fromColumn + 0.5, fromRow + 0.5);
      context.lineTo(column + 0.5, row + 0.5);
      context.stroke();
      context.fillRect(column + 0.1, row + 0.1, 0.8, 0.8);
    });
  }
}
