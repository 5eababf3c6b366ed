/** Keeps the keyboard's place among the runs, incidents and cards when the one in focus goes away. */

const main = document.getElementById("main");
let place = null;

/** Where `j` and `k` stop. */
export function stops() {
  return [...main.querySelectorAll("[data-stop]")];
}

export function focusedStop() {
  return document.activeElement.closest("[data-stop]");
}

export function focusStop(stop, options) {
  (stop?.querySelector("a.name, button") ?? stop ?? main).focus(options);
}

/** Runs `draw`. If that takes away what had the focus, its neighbour gets it. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  if (focusedStop()) place = stops().indexOf(focusedStop());
  const hadFocus = main.contains(focused);
  draw();
  if (!hadFocus || focused.isConnected) return;
  const left = stops();
  focusStop(left[Math.min(place ?? 0, left.length - 1)], { preventScroll: true });
}
