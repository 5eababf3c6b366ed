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
let last = { place: 0 };
let isLost = false;

/** `perform` takes the name of an action, and the element that it is for. */
export function listenForKeys(perform) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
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

/** Runs `draw`. If that takes away what had the focus, the same run gets it once it is back, or its neighbour. */
export function keepingFocus(draw) {
  const [focused, stop] = [document.activeElement, focusedStop()];
  if (stop) last = { id: stop.dataset.stop, place: stops().indexOf(stop) };
  const hadFocus = main.contains(focused);
  draw();
  isLost = hadFocus && (!focused.isConnected || (isLost && focused === main));
  if (!isLost) return;
  const same = last.id && stops().find(({ dataset }) => dataset.stop === last.id);
  focusStop(same || (stops()[last.place] ?? stops().at(-1)), { preventScroll: true });
  isLost = document.activeElement === main;
}
