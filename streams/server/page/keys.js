/** Shortcuts. Each does only what Tab and Enter can also do. */

import { focusedStop, focusStop, stops } from "./focus.js";

/** `perform` takes the name of an action, and the element that it is for. */
export function listenForKeys(perform) {
  const shortcuts = {
    "/": () => document.querySelector("#search")?.select(),
    "?": () => document.querySelector("[data-action=keys]").click(),
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    x: () => focusedStop()?.querySelector("[type=checkbox]")?.click(),
    r: () => act("resolve", perform),
    m: () => act("mute", perform),
    Escape: () => document.querySelector(".back, [data-action=deselect]")?.click(),
  };
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("#search") && (event.key === "Enter" || event.key === "ArrowDown")) {
      event.preventDefault();
      moveFocus(1);
    } else if (!event.target.matches("#search, select") && Object.hasOwn(shortcuts, event.key)) {
      event.preventDefault();
      shortcuts[event.key]();
    }
  });
}

function moveFocus(by) {
  const all = stops();
  const next = all[Math.max(0, all.indexOf(focusedStop()) + by)];
  if (next) focusStop(next);
}

/** On the selection, else on what has the focus, else on what the view is of. It selects nothing itself. */
function act(verb, perform) {
  const forSelection = document.querySelector(`.bulk [data-action=${verb}]`);
  const target = focusedStop() ?? document.querySelector("article.detail");
  if (forSelection) forSelection.click();
  else if (target?.dataset.incident) perform(`${verb}Incident`, target);
  else if (target?.dataset.run) perform(`${verb}Run`, target);
}
