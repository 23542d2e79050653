// The study's images, as worker/web/viewer.py packs them. Slices run from the base to the apex.
import { request } from "./server.js";

async function unpack(url) {
  const buffer = await (await request(url)).arrayBuffer();
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
  const parts = head.lengths.map((length) => {
    offset += length;
    return new Uint8Array(buffer, offset - length, length);
  });
  return { head, parts };
}

async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export const range = (length) => Array.from({ length }, (_, index) => index);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// `pixels`, `labels` and `offers` are `[phase][slice]`, and `saliency` is `[slice][ED or ES]`.
export async function loadStack(id) {
  const { head, parts } = await unpack(`/results/${id}/images`);
  const [labels, offers, saliency] = await Promise.all(parts.slice(1).map(inflate));
  const [rows, columns] = head.box;
  const size = rows * columns;
  const slices = head.sources.length;
  const grid = (bytes, outer, inner) =>
    range(outer).map((a) =>
      range(inner).map((b) => bytes.subarray((a * inner + b) * size, (a * inner + b + 1) * size)),
    );
  return {
    ...head,
    rows,
    columns,
    slices,
    pixels: grid(parts[0], head.phases, slices),
    labels: grid(labels, head.phases, slices),
    offers: grid(offers, head.phases, slices),
    saliency: grid(saliency, slices, 2),
  };
}

// The phases of one cine, which lie in rows in one JPEG. It is decoded when first looked at.
class Sheet {
  constructor(jpeg, [phases, rows, columns], onReady) {
    Object.assign(this, { jpeg, phases, rows, columns, onReady });
  }

  frame(phase) {
    if (this.jpeg.length) this.decoding ??= this.decode();
    return this.frames?.[phase];
  }

  async decode() {
    const { rows, columns } = this;
    const bitmap = await createImageBitmap(new Blob([this.jpeg]));
    const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(bitmap, 0, 0);
    const across = bitmap.width / columns;
    this.frames = range(this.phases).map((phase) => {
      const { data } = context.getImageData(
        (phase % across) * columns,
        Math.floor(phase / across) * rows,
        columns,
        rows,
      );
      const grey = new Uint8Array(rows * columns);
      for (let pixel = 0; pixel < grey.length; pixel++) grey[pixel] = data[4 * pixel];
      return grey;
    });
    this.onReady();
  }
}

// A sheet for each slice's whole field, and for each long-axis cine.
export async function loadSurroundings(id, stack, onReady) {
  const { parts } = await unpack(`/results/${id}/surroundings`);
  return {
    fields: parts.slice(0, stack.slices).map((jpeg) => new Sheet(jpeg, [stack.phases, ...stack.field], onReady)),
    cines: stack.longAxis.map(({ shape }, number) => new Sheet(parts[stack.slices + number], shape, onReady)),
  };
}
