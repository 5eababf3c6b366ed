/** Shortcuts, and the keyboard's place among the runs, incidents and cards. */

import { show } from "./dialogs.js";
import { h } from "./dom.js";

const main = document.getElementById("main");
const find = (selector) => document.querySelector(selector);
// It selects nothing itself.
const inReach = () => find(".bulk") ?? focusedStop() ?? find("article.detail");
/** Each does only what Tab and Enter can also do. */
const SHORTCUTS = {
  "/": ["Search", () => find("#search")?.select()],
  j: ["Next", () => moveFocus(1)],
  k: ["Previous", () => moveFocus(-1)],
  Enter: ["Open it"],
  x: ["Select the run", () => focusedStop()?.querySelector("[type=checkbox]")?.click()],
  r: ["Resolve the selection, or else what has the focus", (perform) => perform("resolve", inReach())],
  m: ["Mute it", (perform) => perform("mute", inReach())],
  Escape: ["Back to the list, or clear the selection", () => find(".back, [data-action=deselect]")?.click()],
  "?": ["List the keys", listKeys],
};
// On a closed menu each of these would choose an entry at once, and so add a filter.
const CHOOSING_KEY = /^(\S|Arrow.*|Page.*|Home|End)$/;
let last = null;

/** `perform` takes the name of an action, and the element that it is for. */
export function listenForKeys(perform) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
    if (event.target.matches("select") && event.target.showPicker && CHOOSING_KEY.test(event.key)) {
      event.preventDefault();
      event.target.showPicker();
    }
    const leavesSearch = event.target.matches("#search") && ["Enter", "ArrowDown"].includes(event.key);
    const key = leavesSearch ? "j" : !event.target.matches("#search, select") && event.key;
    if (!SHORTCUTS[key]?.[1]) return;
    event.preventDefault();
    SHORTCUTS[key][1](perform);
  });
}

export function listKeys() {
  const rows = Object.entries(SHORTCUTS).map(([key, [words]]) => [h("dt", h("kbd", key)), h("dd", words)]);
  show("Keys", h("dl.keys.stack", rows));
}

/** Where `j` and `k` stop. Each has the id of its run or incident as `data-stop`. */
export function stops() {
  return [...main.querySelectorAll("[data-stop]")];
}

export function focusStop(stop, options) {
  (stop?.querySelector("a.name, button") ?? stop ?? main).focus(options);
}

function focusedStop() {
  return document.activeElement.closest("[data-stop]");
}

function moveFocus(by) {
  const next = stops()[Math.max(0, stops().indexOf(focusedStop()) + by)];
  if (next) focusStop(next);
}

/** Notes the stop in focus. One that has just ceased to be an alarm keeps the note that it had. */
function notePlace() {
  const [stop, all] = [focusedStop(), stops()];
  if (!stop || (stop === last?.stop && last.wasAlarm && !isAlarm(stop))) return;
  const place = all.indexOf(stop);
  const nearest = [...all.slice(place), ...all.slice(0, place).reverse()];
  last = { stop, wasAlarm: isAlarm(stop), keys: nearest.map(({ dataset }) => dataset.key) };
}

export function forgetPlace() {
  last = null;
}

/** Runs `draw`. If the alarm in focus is then gone or dealt with, the next one gets the focus. */
export function keepingFocus(draw) {
  notePlace();
  const focused = document.activeElement;
  draw();
  const isNowhere = [document.body, main].includes(document.activeElement);
  const isAdrift = isNowhere && (!focused.isConnected || last?.stop.isConnected === false);
  const isDealtWith = last?.wasAlarm && focusedStop() === last.stop && !isAlarm(last.stop);
  if (!isAdrift && !isDealtWith) return;
  const byKey = new Map(stops().map((stop) => [stop.dataset.key, stop]));
  const nearest = (last?.keys ?? []).map((key) => byKey.get(key)).filter(Boolean);
  const next = (last?.wasAlarm && [...nearest, ...stops()].find(isAlarm)) || nearest[0] || stops()[0];
  focusStop(next, { preventScroll: true });
  if (next) forgetPlace();
}

function isAlarm(stop) {
  return "alarm" in stop.dataset;
}
