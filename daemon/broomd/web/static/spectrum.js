// The spectrum under the cursor.

import { Refusal, get, latestOnly } from "./api.js";
import { $, notice } from "./dom.js";
import { Plot } from "./plot.js";

const GONE = 410;
const NOT_KEPT = "Spectra are kept for the cube being filled and the last one only.";
const panel = $("#spectrum"), plot = new Plot(panel.querySelector("svg"));

/** `serial` is the cube's, or null for one that is known to be gone. */
export const showSpectrum = latestOnly(async (serial, { row, column, line, sample }) => {
  let spectrum = null;
  try {
    if (serial !== null) spectrum = await get("spectrum", { serial, row, column });
  } catch (error) {
    if (!(error instanceof Refusal && error.status === GONE)) throw error;
  }
  const known = spectrum?.values.some(Number.isFinite);
  panel.querySelector(".note").textContent = `line ${line}, sample ${sample}`;
  notice(panel, known ? null : spectrum ? "This pixel is missing, saturated or dead." : NOT_KEPT);
  if (!known) return plot.show(null);
  const { values, wavelengths_nm, units } = spectrum;
  plot.show({
    series: [{ x: wavelengths_nm ?? [...values.keys()], y: values, tone: "blue" }],
    xUnit: wavelengths_nm ? "nm" : "band",
    yUnit: units === "reflectance" ? units : "calibrated value",
  });
});
