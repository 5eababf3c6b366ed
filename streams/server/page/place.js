/** What is shown lives in the URL: `run`, `incident` or `view` for a view, and the API's own filters for the list. */

const OF_ALARMS = ["verdict", "had", "stood", "blamed"];
const OF_RUNS = ["q", "group", "agent", "task_class", "tool", "label", "parent", "chain", "since", "until"];
// In the page's address `incident` and `episode` open one, so the API's filters of those names have others.
const RENAMED = { under: "incident", under_episode: "episode" };
const FILTERS = [...OF_ALARMS, ...OF_RUNS, ...Object.keys(RENAMED)];
/** A run has many of these, so they add up. Any other filter replaces its earlier value. */
export const ADDING = ["label", "tool"];

export function query() {
  return new URLSearchParams(location.search);
}

/** Pairs of a name and a value. Whatever else a link has picked up on its way is left out. */
export function filters() {
  const isFilter = (name) => FILTERS.includes(name) && (name !== "under_episode" || query().has("under"));
  return [...query()].filter(([name]) => isFilter(name));
}

export function apiFilters() {
  return filters().map(([name, value]) => [RENAMED[name] ?? name, value]);
}

export function filtersWith(name, value) {
  const addsUp = Boolean(value) && ADDING.includes(name);
  const kept = filters().filter((other) => other[0] !== name || (addsUp && other[1] !== value));
  return [...kept, ...(value ? [[name, value]] : [])];
}

export function listLink(pairs = filters()) {
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "./";
}

/** These two carry the filters along, for the way back. */
export function runLink(runId) {
  return listLink([["run", runId], ...filters()]);
}

/** Two outages of one tool share an id, which alone means the latest. */
export function incidentLink({ id, state, episode }) {
  return listLink([["incident", id], ...(state === "closed" ? [["episode", episode]] : []), ...filters()]);
}

export function membersLink({ id, state, episode }) {
  return listLink([["under", id], ...(state === "closed" ? [["under_episode", episode]] : [])]);
}

/** Notes how far the page is scrolled, for the way back. */
export function leaveFor(link) {
  history.replaceState({ scrollY }, "");
  history.pushState(null, "", link);
}

export function go(link, { replace = false } = {}) {
  if (replace) history.replaceState(null, "", link);
  else leaveFor(link);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function followLinks() {
  history.scrollRestoration = "manual"; // the browser would do it before the view is drawn
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([target])");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  });
}
