// Arrays as pictures, and drawing on the page's canvases.

export const NO_DATA = [58, 66, 76];
export const RAMP = [[4, 4, 20], [66, 20, 110], [160, 44, 106], [232, 96, 44], [250, 182, 40], [252, 252, 180]];
export const css = (colour) => `rgb(${colour.join(" ")})`;
const FOUND = "#4fd6a0", PROVISIONAL = "#f5b942";
const GAMMA = Uint8Array.from({ length: 4096 }, (_, level) => 255 * (level / 4095) ** (1 / 2.2));

export function ramp(share) {
  const at = Math.min(Math.max(share, 0), 0.9999) * (RAMP.length - 1), low = Math.floor(at);
  return RAMP[low].map((from, channel) => from + (at - low) * (RAMP[low + 1][channel] - from));
}

/** Of an even sample of the finite values, or of those that `counts` picks; NaN where there are none. */
export function quantiles(values, shares, counts = () => true) {
  const sample = [], size = Math.min(values.length, 5000);
  for (let n = 0; n < size; n++) {
    const at = size === values.length ? n : Math.floor(((n * 0.6180339887) % 1) * values.length);
    if (Number.isFinite(values[at]) && counts(at)) sample.push(values[at]);
  }
  sample.sort((a, b) => a - b);
  return shares.map((share) => sample[Math.round(share * (sample.length - 1))] ?? NaN);
}

/** A canvas whose pixels are `colourAt(row, column)`: [red, green, blue] and, if not opaque, alpha. */
export function painted(rows, columns, colourAt, canvas = document.createElement("canvas")) {
  Object.assign(canvas, { width: columns, height: Math.max(rows, 1) });
  const image = new ImageData(canvas.width, canvas.height), bytes = image.data;
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const colour = colourAt(row, column);
      bytes[at++] = colour[0];
      bytes[at++] = colour[1];
      bytes[at++] = colour[2];
      bytes[at++] = colour[3] ?? 255;
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Of [rows, planes, columns] whose first planes are red, green and blue. They share a scale, so grey stays grey.
 *  Most of the darkest level is taken off, or murky water would be one pale veil. */
export function photograph({ values, shape: [rows, planes, columns] }, canvas) {
  const [dim, bright] = quantiles(values, [0.005, 0.99], (at) => Math.floor(at / columns) % planes < 3);
  const black = 0.85 * Math.max(dim, 0), gain = 4095 / (1.5 * Math.max(bright - black, 1e-30));
  const level = (at) => GAMMA[Math.min(Math.max((values[at] - black) * gain, 0), 4095) | 0];
  const colourAt = (row, column) => {
    const at = row * planes * columns + column;
    return Number.isNaN(values[at]) ? NO_DATA : [level(at), level(at + columns), level(at + 2 * columns)];
  };
  return painted(rows, columns, colourAt, canvas);
}

/** The canvas's context, cleared, at the screen's resolution and measured in CSS pixels. */
export function cleared(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = getComputedStyle(canvas).font;
  return context;
}

/** Where a cube lies on a canvas: its corner, and the size there of one sample and one line. */
export class Placing {
  constructor(cube, left, top, across, down = across) {
    Object.assign(this, { cube, left, top, across, down });
  }

  static centred(cube, canvas) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const scale = Math.min(width / cube.samples, height / cube.lines);
    return new Placing(cube, (width - scale * cube.samples) / 2, (height - scale * cube.lines) / 2, scale);
  }

  toCanvas([column, row]) {
    return [this.left + column * this.across, this.top + row * this.down];
  }

  toCube([x, y]) {
    return [(x - this.left) / this.across, (y - this.top) / this.down];
  }

  /** The cube's pixel at a point of the canvas, with its line and sample in the scan; or null. */
  pixelAt(point) {
    const [column, row] = this.toCube(point).map(Math.floor), cube = this.cube;
    if (column < 0 || row < 0 || column >= cube.samples || row >= cube.lines) return null;
    return { row, column, line: cube.first_line + row, sample: cube.first_sample + column * cube.sample_step };
  }

  /** `picture` has one pixel for each `cube.step` of the cube's. */
  draw(context, picture) {
    const { lines, samples, step } = this.cube;
    context.imageSmoothingEnabled = Math.min(this.across, this.down) * step < 1;
    const source = [0, 0, samples / step, lines / step];
    context.drawImage(picture, ...source, this.left, this.top, samples * this.across, lines * this.down);
  }

  box(context, found) {
    const { first_line, first_sample, sample_step } = this.cube;
    const corner = (line, sample) => this.toCanvas([(sample - first_sample) / sample_step, line - first_line]);
    const [x0, y0] = corner(...found.bbox.slice(0, 2)), [x1, y1] = corner(...found.bbox.slice(2));
    if (y1 < 0) return;
    const colour = found.status === "provisional" ? PROVISIONAL : FOUND;
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.strokeRect(x0 - 2, y0 - 2, x1 - x0 + 4, y1 - y0 + 4);
    tag(context, `${found.target} #${found.id}`, x0 - 3, y0 - 2, colour, "#08130f", true);
  }
}

/** A label on a patch of colour, with its top left corner at (x, y), or its bottom left if `above`. */
export function tag(context, text, x, y, patch, ink, above = false) {
  const size = context.measureText(text), room = context.canvas.clientWidth;
  const [width, height] = [size.width + 8, size.fontBoundingBoxAscent + size.fontBoundingBoxDescent + 2];
  const [left, top] = [Math.max(0, Math.min(x, room - width)), Math.max(0, above ? y - height : y)];
  context.fillStyle = patch;
  context.fillRect(left, top, width, height);
  context.fillStyle = ink;
  context.fillText(text, left + 4, top + 1 + size.fontBoundingBoxAscent);
}
