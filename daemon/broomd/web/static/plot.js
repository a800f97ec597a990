// Line plots.

import { figure } from "./dom.js";

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function ticks([low, high], most, steps) {
  const least = (high - low) / Math.max(most, 1), decade = 10 ** Math.floor(Math.log10(least));
  const step = [...steps, ...[1, 2, 5, 10].map((n) => n * decade)].find((size) => size >= least), found = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) found.push(n * step + 0);
  return found;
}

function extent(values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
  return low < high ? [low, high] : known.length ? [low, low + 1] : [0, 1];
}

export class Plot {
  constructor(svg) {
    this.svg = svg;
    this.content = null;
    new ResizeObserver(() => this.show(this.content)).observe(svg.parentElement);
  }

  /** `series` are {x, y, tone, name, dots}; `marks` are {x or y, label, tone}. The y axis includes zero. */
  show(content) {
    this.content = content;
    this.svg.replaceChildren(...(content ? this.#parts(content) : []));
  }

  #parts({ series, marks = [], xUnit = "", yUnit = "", xText = figure, xSteps = [], xAlso = [], yAlso = [] }) {
    const { clientWidth: width, clientHeight: height } = this.svg, em = parseFloat(getComputedStyle(this.svg).fontSize);
    const [left, right, top, bottom] = [2.9 * em, width - 0.3 * em, 1.4 * em, height - 1.3 * em];
    const along = (axis) => [...series.flatMap((line) => [...line[axis]]), ...marks.map((mark) => mark[axis])];
    const xs = extent([...along("x"), ...xAlso]), ys = extent([...along("y"), 0, ...yAlso]);
    ys[1] += 0.08 * (ys[1] - ys[0]);
    const toX = (x) => left + ((x - xs[0]) / (xs[1] - xs[0])) * (right - left);
    const toY = (y) => bottom - ((y - ys[0]) / (ys[1] - ys[0])) * (bottom - top);
    const text = (words, x, y, anchor, tone) =>
      shape("text", { x, y, "text-anchor": anchor, class: tone ? `keyed ${tone}` : "" }, words);
    const level = (y, tone) => shape("line", { x1: left, x2: right, y1: y, y2: y, class: tone });
    const parts = [text(yUnit, 0, 0.8 * em, "start"), text(xUnit, 0, height - 2, "start")];
    for (const y of ticks(ys, (bottom - top) / (1.7 * em), [])) {
      parts.push(level(toY(y), "grid"), text(figure(y), left - 5, toY(y) + 0.3 * em, "end"));
    }
    for (const x of ticks(xs, (right - left) / ((2 + xText(xs[1]).length / 2) * em), xSteps)) {
      const half = 0.25 * em * xText(x).length;
      if (toX(x) + half < width && toX(x) - half > 0.45 * em * xUnit.length) {
        parts.push(text(xText(x), toX(x), height - 2, "middle"));
      }
    }
    let labelledTo = 0;
    for (const { x, y, label, tone } of marks) {
      if (x === undefined) {
        parts.push(level(toY(y), `mark ${tone}`), text(label, left + 3, toY(y) - 3, "start", tone));
        continue;
      }
      parts.push(shape("line", { x1: toX(x), x2: toX(x), y1: top, y2: bottom, class: `mark ${tone}` }));
      if (toX(x) > labelledTo) {
        parts.push(text(label, toX(x) - 3, top + 0.8 * em, "end", tone));
        labelledTo = toX(x) + 0.55 * em * (label.length + 1);
      }
    }
    let keyAt = right;
    for (const { x, y, tone, name, dots } of series) {
      const points = Array.from(y, (value, at) => (Number.isFinite(value) ? [toX(x[at]), toY(value)] : null));
      const steps = points.map((point, at) => (point ? (points[at - 1] ? "L" : "M") + point.map((p) => p.toFixed(1)) : ""));
      if (dots !== "only") parts.push(shape("path", { d: steps.join(""), class: `series ${tone}` }));
      for (const [cx, cy] of dots ? points.filter(Boolean) : []) parts.push(shape("circle", { cx, cy, r: 2.6, class: tone }));
      if (name) {
        parts.push(text(name, keyAt, 0.8 * em, "end", tone));
        keyAt -= 0.45 * em * (name.length + 2);
      }
    }
    return parts;
  }
}
