// A reviewer's changes to the labels and phases, with undo, until they are sent to be recomputed.

const control = (id) => document.getElementById(id);

async function packed(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new CompressionStream("deflate"));
  const deflated = new Uint8Array(await new Response(stream).arrayBuffer());
  return btoa(Array.from(deflated, (byte) => String.fromCharCode(byte)).join(""));
}

export class Editor {
  constructor(player) {
    this.player = player;
    this.steps = [];
    const { canvas } = player;
    control("brush").addEventListener("change", ({ target }) => {
      canvas.classList.toggle("painting", target.value !== "");
      target.blur();
    });
    canvas.addEventListener("pointerdown", (event) => this.startStroke(event));
    canvas.addEventListener("pointermove", (event) => this.continueStroke(event));
    canvas.addEventListener("lostpointercapture", () => { this.stroke = null; });
    control("undo").addEventListener("click", () => this.undo());
    control("drop-lv").addEventListener("click", () => this.drop([2, 3]));
    control("drop-rv").addEventListener("click", () => this.drop([1]));
    for (const name of ["ed", "es"]) {
      control(`set-${name}`).addEventListener("click", () => {
        this.remember([]);
        player[name] = player.phase;
        player.draw();
      });
    }
  }

  get hasChanges() {
    return this.steps.length > 0 || Boolean(control("height").value || control("weight").value);
  }

  remember(phases) {
    const { player } = this;
    const { slice, ed, es } = player;
    player.togglePlay(false);
    const images = phases.map((phase) => ({ phase, slice, before: player.image("labels", phase).slice() }));
    this.steps.push({ images, ed, es });
  }

  undo() {
    const step = this.steps.pop();
    if (!step) return;
    for (const { phase, slice, before } of step.images) this.player.image("labels", phase, slice).set(before);
    Object.assign(this.player, { ed: step.ed, es: step.es });
    this.player.draw();
  }

  drop(codes) {
    const { player } = this;
    const phases = control("every-phase").checked ? [...Array(player.cine.phases).keys()] : [player.phase];
    this.remember(phases);
    for (const phase of phases) {
      const labels = player.image("labels", phase);
      labels.set(labels.map((code) => (codes.includes(code) ? 0 : code)));
    }
    player.draw();
  }

  pointAt(event) {
    const box = this.player.canvas.getBoundingClientRect();
    const x = ((event.clientX - box.left) / box.width) * this.player.columns;
    return [x - 0.5, ((event.clientY - box.top) / box.height) * this.player.rows - 0.5];
  }

  startStroke(event) {
    if (control("brush").value === "" || event.button !== 0) return;
    this.remember([this.player.phase]);
    this.player.canvas.setPointerCapture(event.pointerId);
    this.stroke = { labels: this.player.image("labels", this.player.phase), last: this.pointAt(event) };
    this.continueStroke(event);
  }

  continueStroke(event) {
    if (!this.stroke) return;
    const { labels, last: [fromX, fromY] } = this.stroke;
    const [toX, toY] = this.pointAt(event);
    const [alongX, alongY] = [toX - fromX, toY - fromY];
    const radius = control("radius").valueAsNumber;
    const code = Number(control("brush").value);
    for (let pixel = 0; pixel < labels.length; pixel++) {
      const x = (pixel % this.player.columns) - fromX;
      const y = Math.floor(pixel / this.player.columns) - fromY;
      const share = Math.max(0, Math.min(1, (x * alongX + y * alongY) / (alongX ** 2 + alongY ** 2) || 0));
      if (Math.hypot(x - share * alongX, y - share * alongY) <= radius) labels[pixel] = code;
    }
    this.stroke.last = [toX, toY];
    this.player.draw();
  }

  async changes() {
    const { player } = this;
    const touched = this.steps.flatMap((step) => step.images);
    const places = new Map(touched.map(({ phase, slice }) => [`${phase} ${slice}`, { phase, slice }]));
    const images = await Promise.all([...places.values()].map(async ({ phase, slice }) => (
      { phase, slice, labels: await packed(player.image("labels", phase, slice)) }
    )));
    return {
      images,
      ed_phase: player.ed === player.cine.ed_phase ? null : player.ed,
      es_phase: player.es === player.cine.es_phase ? null : player.es,
      height_cm: control("height").valueAsNumber || null,
      weight_kg: control("weight").valueAsNumber || null,
    };
  }
}
