/** What is shown lives in the URL: `run`, `incident` or `view` for a view, and the API's own filters for the list. */

const FILTERS = [
  "q",
  "group",
  "verdict",
  "had",
  "agent",
  "task_class",
  "tool",
  "blamed",
  "label",
  "parent",
  "chain",
  "since",
  "until",
];

export function query() {
  return new URLSearchParams(location.search);
}

/** Pairs of a name and a value. Whatever else a link has picked up on its way is left out. */
export function filters() {
  return [...query()].filter(([name]) => FILTERS.includes(name) || name === "under");
}

/** In the page's address `incident` opens one, so the filter of that name is `under`. */
export function apiFilters() {
  return filters().map(([name, value]) => [name === "under" ? "incident" : name, value]);
}

export function listLink(pairs = filters()) {
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "./";
}

/** A run has many labels and tools, so those add up. Any other filter replaces its earlier value. */
export function filtersWith(name, value) {
  const addsUp = Boolean(value) && ["label", "tool"].includes(name);
  const kept = filters().filter((other) => other[0] !== name || (addsUp && other[1] !== value));
  return [...kept, ...(value ? [[name, value]] : [])];
}

/** These carry the filters along, for the way back. */
export function runLink(runId) {
  return listLink([["run", runId], ...filters()]);
}

export function incidentLink(id) {
  return listLink([["incident", id], ...filters()]);
}

export function go(link, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function followLinks() {
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  });
}
