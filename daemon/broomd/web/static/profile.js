// The newest raw line across the slit, for setting focus and exposure.

import { get, latestOnly } from "./api.js";
import { $, changed, define, figure, notice, percent } from "./dom.js";
import { Plot } from "./plot.js";

const BEST_MS = 30_000;
const panel = $("#profile"), plot = new Plot(panel.querySelector("svg"));
let recent = [];

export const showProfile = latestOnly(async () => {
  const { scan, index, units, values, shape, focus, peak, saturation, saturated_share } = await get("profile");
  if (scan === null || !changed(panel, [scan, index, focus])) return;
  const x = [...Array(shape[1]).keys()], now = performance.now();
  recent = [...recent.filter((then) => then.at > now - BEST_MS), { at: now, focus: focus ?? 0 }];
  const best = Math.max(...recent.map((then) => then.focus));
  notice(panel, null);
  panel.querySelector(".note").textContent = `${scan}, line ${index}`;
  plot.show({
    series: [
      { x, y: values.subarray(shape[1]), tone: "warn", name: "brightest band" },
      { x, y: values.subarray(0, shape[1]), tone: "blue", name: "mean" },
    ],
    marks: saturation === null ? [] : [{ y: saturation, label: "", tone: "bad" }],
    xUnit: "sample",
    yUnit: units === "counts" ? units : "calibrated",
  });
  define(panel.querySelector("dl"), [
    ["Focus (best of 30 s)", focus === null ? "–" : `${figure(100 * focus)} (${figure(100 * best)})`],
    ["Peak", saturation ? `${percent(peak / saturation)} of full` : figure(peak)],
    ["Saturated", saturated_share === null ? "unknown" : percent(saturated_share), saturated_share ? "bad" : ""],
  ]);
});
