/** The counts, the search box and the filter menus. */

import { h } from "./dom.js";
import { filters, filtersWith, listLink, query } from "./place.js";
import { clockTime, number, sentence } from "./words.js";

const GROUP_MEANINGS = {
  critical: "Runs with a critical verdict",
  warning: "Runs whose worst verdict is a warning",
  muted: "Runs with an open verdict, about which nobody is notified",
  running: "Live runs with no open verdict",
  ended: "Stopped runs with no open verdict",
};
export const MENUS = {
  verdict: "Verdict",
  had: "Past verdict",
  agent: "Agent",
  task_class: "Task class",
  tool: "Tool",
  label: "Label",
};
export const MENU_LENGTH = 200;
const SPANS = { 3600: "Last hour", 43200: "Last 12 hours", 86400: "Last day", 604800: "Last week" };
// A run has many of these, so their menus add a filter, and each chosen one is shown beside them.
const ADDING = ["label", "tool"];

export function groupTiles(counts) {
  const chosen = query().getAll("group");
  const tiles = Object.keys(GROUP_MEANINGS).map((group) => {
    const count = counts?.[group];
    const isChosen = chosen.includes(group);
    return h(
      `a.tile.${group}.${count ? "some" : ""}`,
      {
        href: listLink(filtersWith("group", isChosen ? null : group)),
        title: GROUP_MEANINGS[group],
        "aria-current": isChosen && "true",
      },
      h("strong", counts ? number(count) : "–"),
      " ",
      h("span", sentence(group)),
    );
  });
  return h("nav.tiles", { "aria-label": "Runs by state" }, tiles);
}

export function filterBar(choices, searchText, view) {
  const search = {
    id: "search",
    type: "search",
    "data-action": "search",
    value: searchText,
    autocomplete: "off",
  };
  return h(
    "div.filters",
    { role: "search" },
    h("input", { ...search, "aria-label": "Search", placeholder: "Search ids, names, reasons" }),
    view.toggle("menus", "Filters", "menus"),
    Object.entries(MENUS).map(([name, title]) => menu(name, title, choices?.[name] ?? [])),
    timeMenu(),
    filtersWithNoMenu().map(removableFilter),
    filters().length > 0 && h("a.clear", { href: "./" }, "Clear"),
  );
}

function menu(name, title, choices) {
  const chosen = ADDING.includes(name) ? null : query().get(name);
  const values = new Set([
    ...choices.slice(0, MENU_LENGTH).map(({ value }) => value),
    ...(chosen ? [chosen] : []),
  ]);
  return h(
    `select.${chosen ? "set" : ""}`,
    { name, "aria-label": title, "data-action": "filter" },
    h("option", { value: "" }, chosen ? `Any ${title.toLowerCase()}` : title),
    choices.length > MENU_LENGTH && h("option", { value: "", "data-asks": true }, "Find among all…"),
    [...values].sort().map((value) => h("option", { value, selected: value === chosen }, value)),
  );
}

function timeMenu() {
  return h(
    "select",
    { "aria-label": "Time", "data-action": "filterTime" },
    h("option", { value: "" }, "Time"),
    Object.entries(SPANS).map(([value, name]) => h("option", { value }, name)),
    h("option", { value: "between" }, "Between…"),
  );
}

function filtersWithNoMenu() {
  const isInMenu = (name, value) => name in MENUS && !ADDING.includes(name) && value === query().get(name);
  return filters().filter(([name, value]) => !["q", "group"].includes(name) && !isInMenu(name, value));
}

function removableFilter([name, value]) {
  const others = filters().filter((other) => other[0] !== name || other[1] !== value);
  const isTime = ["since", "until"].includes(name);
  const shown = isTime ? clockTime(Number(value) ? new Date(value * 1000).toJSON() : value) : value;
  return h(
    "a.button.set",
    { href: listLink(others), title: "Remove this filter" },
    h("span", `${name}: `, shown, " ×"),
  );
}
