// Turbidity over time, with the epochs that it opened.

import { $, clock, figure, notice, words } from "./dom.js";
import { Plot } from "./plot.js";

const CLOCK_STEPS_S = [5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 86400];
const REASONS = { operator: "asked for", level: "a new level", water: "the water changed" };
const panel = $("#trend"), plot = new Plot(panel.querySelector("svg"));

function described({ epoch, state, reason, seconds, error }) {
  if (state === "rolled_back") return `Rolled back to epoch ${epoch}`;
  const time = state === "adapted" ? ` in ${figure(seconds, 2)} s` : "";
  return `Epoch ${epoch} ${words(state)}${time}: ${error ?? REASONS[reason] ?? reason}`;
}

export function showTrend({ cubes, epochs }) {
  const last = epochs.findLast((event) => event.state !== "measured"), foot = panel.querySelector(".foot");
  foot.textContent = foot.title = last ? described(last) : "";
  notice(panel, cubes.length ? null : "");
  if (!cubes.length) return plot.show(null);
  const [first, latest] = [cubes[0].time_s, cubes.at(-1).time_s], margin = Math.max(3, 0.03 * (latest - first));
  const points = (some) => ({ x: some.map((cube) => cube.time_s), y: some.map((cube) => cube.turbidity) });
  const murky = cubes.filter((cube) => !cube.visible);
  const mark = ({ time_s, epoch, state }) => ({ x: time_s, label: String(epoch), tone: state === "opened" ? "good" : "warn" });
  plot.show({
    series: [
      { ...points(cubes), tone: "blue", dots: cubes.length < 60 },
      { ...points(murky), tone: "bad", dots: "only", name: murky.length ? "too murky" : null },
    ],
    marks: epochs.filter(({ state, time_s }) => ["opened", "rolled_back"].includes(state) && time_s > first - margin).map(mark),
    yUnit: "turbidity (0 as taught)",
    yAlso: [0.5],
    xAlso: [first - margin, latest + margin],
    xSteps: CLOCK_STEPS_S,
    xText: (seconds) => clock(seconds).slice(0, latest - first > 300 ? 5 : 8),
  });
}
