// The objects found, newest first.

import { get } from "./api.js";
import { $, clock, count, element, notice } from "./dom.js";
import { photograph } from "./pictures.js";

const STATES = { provisional: "not final", open: "still growing" };
const panel = $("#objects");
let thumbnails = new Map();

function thumbnail({ id, pictured }) {
  if (pictured === null) {
    return element("span", { className: "thumbnail note", title: "Its cube is no longer held" }, "no picture");
  }
  const canvas = element("canvas", { className: "thumbnail" });
  get("thumbnail", { id }).then((picture) => photograph(picture, canvas), () => {});
  return canvas;
}

function place({ position, centroid: [line, sample] }) {
  if (position?.lat !== undefined) return `${position.lat.toFixed(6)}°, ${position.lon.toFixed(6)}°`;
  const along = position?.distance_m === undefined ? `line ${Math.round(line)}` : `${position.distance_m.toFixed(2)} m`;
  return `${along}, sample ${Math.round(sample)}`;
}

function row(found, picture) {
  const state = STATES[found.status] ? element("span", { className: "badge warn" }, STATES[found.status]) : null;
  const time = clock(found.t_ns === undefined ? found.time_s : found.t_ns / 1e9);
  const lines = [
    element("p", {}, element("b", {}, found.target), ` #${found.id}, score ${found.score.toFixed(2)} `, state),
    element("p", { className: "note" }, `${place(found)}, ${found.area_px.toLocaleString("en")} px`),
    element("p", { className: "note" }, `${time}, scan ${found.scan}`),
  ];
  return element("li", {}, picture, element("div", {}, ...lines));
}

export function showObjects(objects) {
  const keyOf = ({ id, pictured }) => `${id} ${pictured}`;
  thumbnails = new Map(objects.map((found) => [keyOf(found), thumbnails.get(keyOf(found)) ?? thumbnail(found)]));
  notice(panel, objects.length ? null : "");
  panel.querySelector(".bar .note").textContent = objects.length ? `latest ${count(objects.length, "object")}` : "";
  panel.querySelector("ol").replaceChildren(...objects.map((found) => row(found, thumbnails.get(keyOf(found)))));
}
