// Elements and words. Whatever comes from the daemon enters the page as text, never as markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

/** Fill a <dl> from [term, value, tone] rows. */
export function define(list, rows) {
  if (!changed(list, rows)) return;
  const entry = ([term, value, className = ""]) =>
    element("div", {}, element("dt", {}, term), element("dd", { className, title: value }, value));
  list.replaceChildren(...rows.map(entry));
}

const drawnFrom = new WeakMap();

/** Whether `content` differs from the last call's: a needless redraw closes menus and drops selections. */
export function changed(owner, content) {
  const key = JSON.stringify(content), differs = drawnFrom.get(owner) !== key;
  drawnFrom.set(owner, key);
  return differs;
}

export function say(line, text, tone = "") {
  line.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  line.className = tone;
}

/** Show a panel's notice in place of its content, or hide it for null. */
export function notice(panel, text) {
  const line = panel.querySelector(".empty");
  line.hidden = text === null;
  if (text) line.textContent = text;
}

export const figure = (value, digits = 3) =>
  Number.isFinite(value) ? String(Math.abs(value) >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits)) : "no data";
export const percent = (share) => `${figure(100 * share, 2)}%`;
export const words = (code) => code.replaceAll("_", " ");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (seconds = Date.now() / 1000) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
