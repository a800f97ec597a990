// The buttons, each of which says what came of it.

import { post } from "./api.js";
import { $, changed, clock, element, say } from "./dom.js";

const UNDER_WAY = { dark: "Taking the dark. Keep the lens capped.", white: "Taking the white. Keep the panel in view." };
const earlier = $("#rollback-to");

export const report = (text, tone) => {
  say($("#outcome"), text, tone);
  $("#outcome").prepend(element("span", { className: "note" }, `${clock()}\u2002`));
};

for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", async () => {
    const { action } = button.dataset;
    const details = {
      start: { scan: $("#scan-name").value.trim() || null },
      rollback: { epoch: earlier.value === "" ? null : Number(earlier.value) },
    };
    button.disabled = true;
    report(UNDER_WAY[action] ?? "Asking the daemon.");
    try {
      report((await post("act", { action, ...details[action] })).message, "good");
    } catch (error) {
      report(error.message, "bad");
    }
    button.disabled = false;
  });
}

export function showControls({ recording, epoch, epochs_kept }) {
  $("#record").dataset.action = recording ? "stop_recording" : "record";
  if (changed($("#record"), recording)) $("#record").textContent = recording ? "Stop recording" : "Record";
  if (!changed(earlier, [epoch, epochs_kept])) return;
  const others = epochs_kept.filter((kept) => kept !== epoch).reverse();
  const option = (kept) => new Option(kept ? `to epoch ${kept}` : "to the taught weights", kept);
  earlier.replaceChildren(new Option("by one epoch", ""), ...others.map(option));
  earlier.disabled = !others.length;
}
