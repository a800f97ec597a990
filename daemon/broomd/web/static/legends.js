// What a map's values mean: each gets its colour, its text, and a legend.

import { element, figure, percent, swatch, words } from "./dom.js";
import { NO_DATA, RAMP, css, quantiles, ramp } from "./pictures.js";

const LAYERS = [
  [/^a_([\d.]+)/, "absorption at $1 nm", "1/m"],
  [/^bb_([\d.]+)/, "backscattering at $1 nm", "1/m"],
  [/^adg_([\d.]+)/, "CDOM and detritus at $1 nm", "1/m"],
  [/^chl/, "chlorophyll", "mg/m³"],
  [/^glint/, "glint", "1/sr"],
  [/^fit_error/, "fit error", "relative"],
];
const DEEP_WATER = [86, 180, 233];
const FLAG_COLOURS = [[0, 158, 115], [230, 159, 0], [255, 255, 255], [204, 121, 167], [213, 94, 0]];

/** [title, unit] */
export function layerMeaning(name, layer) {
  const [pattern, title, unit] = (name === "water" && LAYERS.find(([each]) => each.test(layer))) || [/^/, "", ""];
  return [words(layer.replace(pattern, title)), unit];
}

/** {colour(value), text(value), legend} for one layer of the map `name`. */
export function keyOf(name, map, layer) {
  if (map.classes && !map.dtype.includes("f")) return classKey(map);
  if (name === "water" && layer === "flags") return flagKey(map);
  if (name === "detection") {
    const [low] = quantiles(map.values, [0.01]), high = map.values.reduce((a, b) => (b > a ? b : a), map.threshold);
    const bounded = !(low < 0) && high <= 1 && map.model !== "sam";
    return scaleKey(["score", ""], bounded ? [0, 1] : [Math.min(low, map.threshold), high], map.threshold);
  }
  if (name === "confidence") return scaleKey(["confidence in the class", ""], [0, 1]);
  const absent = name === "water" ? "flagged or no data" : undefined;
  return scaleKey(layerMeaning(name, layer ?? name), quantiles(map.values, [0.02, 0.98]), undefined, absent);
}

function entries(rows) {
  const entry = ([colour, text, share = ""]) => element("li", {}, swatch(css(colour)), text, element("span", {}, share));
  return element("ul", {}, ...rows.map(entry));
}

function scaleKey([title, unit], [low, high], threshold, absent = "no data") {
  const shareOf = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  const colours = Array.from({ length: 256 }, (_, level) => ramp(level / 255));
  const scale = element("div", { className: "scale" });
  scale.style.background = `linear-gradient(to top, ${RAMP.map(css).join(", ")})`;
  const marked = threshold === undefined ? [] : [[threshold, `${figure(threshold)} threshold`]];
  const clear = (value) => threshold === undefined || Math.abs(shareOf(value) - shareOf(threshold)) > 0.12;
  for (const [value, text] of [...[low, (low + high) / 2, high].filter(clear).map((v) => [v, figure(v)]), ...marked]) {
    scale.appendChild(element("span", {}, text)).style.bottom = `${100 * shareOf(value)}%`;
  }
  return {
    colour: (value) => (Number.isFinite(value) ? colours[Math.min(Math.max(255 * shareOf(value), 0), 255) | 0] : NO_DATA),
    text: (value) => (Number.isFinite(value) ? `${title} ${figure(value)} ${unit}` : absent),
    legend: [element("p", {}, unit ? `${title}, ${unit}` : title), ...(Number.isFinite(low) ? [scale] : []), entries([[NO_DATA, absent]])],
  };
}

function classKey({ classes, colours, class_shares }) {
  const table = classes.map((_, code) => (code ? (colours?.[code] ?? ramp(code / (classes.length - 1))) : NO_DATA));
  const rows = classes.map((name, code) => [table[code], name, class_shares ? percent(class_shares[name]) : ""]);
  const known = rows.filter(([, name], code) => code && (!class_shares || name in class_shares));
  return {
    colour: (code) => table[code] ?? NO_DATA,
    text: (code) => (code ? classes[code] : "no data"),
    legend: [entries([...known, [NO_DATA, "no data"]])],
  };
}

/** `flagged` has the flags' names in the order of their bits. */
function flagKey({ flagged }) {
  const names = Object.keys(flagged).map(words), bitOf = (flags) => 31 - Math.clz32(flags & -flags);
  const colourOf = (bit) => FLAG_COLOURS[bit % FLAG_COLOURS.length];
  return {
    colour: (flags) => (Number.isNaN(flags) ? NO_DATA : flags ? colourOf(bitOf(flags)) : DEEP_WATER),
    text: (flags) => (Number.isNaN(flags) ? "no data" : names.filter((_, bit) => flags & (1 << bit)).join(", ") || "deep water"),
    legend: [entries([[DEEP_WATER, "deep water"], ...names.map((name, bit) => [colourOf(bit), name]), [NO_DATA, "no data"]])],
  };
}
