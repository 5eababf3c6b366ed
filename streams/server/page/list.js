/** Which runs need me now, and why? */

import { runTarget } from "./actions.js";
import { get, mayAct } from "./api.js";
import { findValue, timeSpan } from "./dialogs.js";
import { h } from "./dom.js";
import { isTrusted } from "./health.js";
import { foldedIncident } from "./incidents.js";
import { action, link, listPanel, options, shorten, toggle } from "./parts.js";
import { ADDING, apiFilters, filters, filtersWith, go, listLink, query } from "./place.js";
import { canBeSelected, runTable } from "./rows.js";
import { clockTime, counted, number, sentence, serverNow, sum } from "./words.js";

const TYPING_PAUSE_MS = 150;
const CHOICES_KEEP_MS = 5000;
const MENU_LENGTH = 200;
const GROUP_MEANINGS = {
  critical: "Runs with a critical verdict",
  warning: "Runs whose worst verdict is a warning",
  muted: "Runs with an open verdict, about which nobody is notified",
  running: "Live runs with no open verdict",
  ended: "Stopped runs with no open verdict",
};
const MENUS = {
  verdict: "Verdict",
  had: "Past verdict",
  agent: "Agent",
  task_class: "Task class",
  tool: "Tool",
  label: "Label",
};
const SPANS = { 3600: "Last hour", 43200: "Last 12 hours", 86400: "Last day", 604800: "Last week" };

export class ListView {
  /** The page in sight. It trails `data` while runs are selected, so that no row moves under the pointer. */
  shown = null;
  /** By id, so that no later run slips in. */
  #selected = new Set();
  /** The server's `run-ids` from when the first run was ticked: what "Select all" takes. */
  #matching = null;
  #asOf;
  #filters;
  #typed = null;
  #typingTimer;
  #choices = { at: -Infinity };

  /** The selection outlasts a turn of the page or a look at a run, but no change of filter. */
  arrive() {
    this.shown = this.data = this.#typed = null;
    if (this.#filters !== listLink()) this.deselect();
    this.#filters = listLink();
    clearTimeout(this.#typingTimer);
  }

  async load() {
    const [after, address] = [query().get("after"), location.href];
    const page = await get("runs", [...listed(), ...(after ? [["after", after]] : [])]);
    const isPastTheEnd = after && !page.runs.length && !(this.shown && this.#selected.size);
    if (isPastTheEnd && address === location.href) go(listLink(), { replace: true });
    if (performance.now() - this.#choices.at > CHOICES_KEEP_MS) {
      const [values, blind] = await Promise.all([get("filters", { limit: MENU_LENGTH + 1 }), get("blind")]);
      this.#choices = { values, blind: blind.agents, at: performance.now() };
    }
    return page;
  }

  /** Until there is data it draws only the filters, which keep the focus while a person types. */
  draw(health) {
    if (!this.#selected.size) [this.shown, this.#asOf, this.#matching] = [this.data, this.data?.as_of, null];
    this.shown ??= this.data;
    const [page, off] = [this.shown, health.status?.incidents_off];
    return h(
      "div.list.stack",
      { "data-key": "list" },
      h("h1", page || health.failure ? headline(this.data, isTrusted(health)) : "Looking…"),
      off && h("p.soft", { "data-key": "off" }, `${sentence(off)}.`),
      h("nav.tiles", { "aria-label": "Runs by state" }, groupTiles(this.data?.counts)),
      filterBar(this.#choices.values, this.#typed ?? query().get("q") ?? ""),
      page && [
        incidentList(page),
        listPanel(
          "Cannot be judged",
          "a loop in these agents would go unseen",
          shorten("agents", this.#choices.blind, 2),
          blindAgent,
        ),
        this.#selected.size > 0 && this.#selectionBar(),
        page.runs.length > 0 && [runTable(page.runs, mayAct() && this.#selected), pager(page)],
        !page.runs.length && !page.incidents.length && nothingToShow(),
      ],
    );
  }

  search({ value }) {
    this.#typed = value;
    clearTimeout(this.#typingTimer);
    const apply = () => go(listLink(filtersWith("q", value)), { replace: true });
    this.#typingTimer = setTimeout(apply, TYPING_PAUSE_MS);
  }

  async filter({ name, value, selectedOptions: [option] }) {
    const chosen = "asks" in option.dataset ? await findValue(name, MENUS[name].toLowerCase()) : value;
    if (chosen !== false) go(listLink(filtersWith(name, chosen)));
  }

  async filterTime({ value }) {
    const since = () => [["since", new Date(serverNow() - value * 1000).toISOString()]];
    const span = value === "between" ? await timeSpan() : since();
    if (span) go(listLink([...filters().filter(([name]) => name !== "since" && name !== "until"), ...span]));
  }

  /** A box with no run of its own is for the whole page. */
  async select({ dataset, checked }) {
    const { shown } = this;
    const runIds = dataset.id ? [dataset.id] : shown.runs.filter(canBeSelected).map((run) => run.run_id);
    for (const runId of runIds) this.#selected[checked ? "add" : "delete"](runId);
    if (this.#matching) return false;
    const matching = await get("run-ids", listed()).catch(() => null); // the page says if the server is away
    if (shown === this.shown) this.#matching ??= matching;
    return true;
  }

  selectMatching() {
    for (const runId of this.#matching.runs) this.#selected.add(runId);
    this.#asOf = this.#matching.as_of;
  }

  deselect() {
    this.#selected.clear();
  }

  /** `act` is one of actions.js. */
  async onSelection(act) {
    const runs = [...this.#selected];
    const name = counted(runs.length, "run");
    const lone = runs.length === 1 && this.shown.runs.find((run) => run.run_id === runs[0]);
    const target = lone
      ? runTarget(lone)
      : { selection: { runs }, name, alarms: `every open verdict of ${name}` };
    const done = await act(target, this.#asOf);
    if (done) this.deselect();
    return done;
  }

  #selectionBar() {
    const [selected, matching] = [this.#selected, this.#matching?.runs.length];
    const isMuted = ({ run_id, mute }) => mute && !mute.covers && selected.has(run_id);
    return h(
      "div.bulk.row",
      { role: "toolbar", "aria-label": "Selected runs", "data-key": "bulk" },
      h("p", h("strong", `${counted(selected.size, "run")} selected`), h("small", "The rows hold still")),
      matching > selected.size && action("button.plain", "selectMatching", `Select all ${number(matching)}`),
      action("button.primary", "resolve", "Resolve"),
      action("button", "mute", "Mute"),
      this.shown.runs.some(isMuted) && action("button", "unmute", "Unmute"),
      action("button.plain", "deselect", "Clear"),
    );
  }
}

function listed() {
  return [...apiFilters(), ["incidents", "true"]];
}

function headline(page, trusted) {
  const loud = ({ critical, warning }) => critical + warning;
  const [incidents, runs] = page ? [loud(page.incident_counts), loud(page.counts) - loud(page.folded)] : [];
  const run = filters().some(([name]) => name !== "group") ? "matching run" : "run";
  const parts = [incidents && counted(incidents, "incident"), runs && counted(runs, run)].filter(Boolean);
  if (parts.length) return `${parts.join(" and ")} ${incidents + runs === 1 ? "needs" : "need"} you`;
  return trusted ? `No ${run} needs you` : "Cannot tell which runs need you";
}

function groupTiles(counts) {
  return Object.entries(GROUP_MEANINGS).map(([group, title]) => {
    const isChosen = query().getAll("group").includes(group);
    const href = listLink(filtersWith("group", isChosen ? null : group));
    const words = [h("strong", counts ? number(counts[group]) : "–"), " ", h("span.row", sentence(group))];
    const kind = `a.tile.row.${group}.${counts?.[group] ? "some" : ""}`;
    return h(kind, { href, title, "aria-current": isChosen && "true" }, words);
  });
}

function filterBar(choices, value) {
  const search = { id: "search", type: "search", "aria-label": "Search", autocomplete: "off", value };
  const spans = { "": "Time", ...SPANS, between: "Between…" };
  const times = options(["", ...Object.keys(SPANS), "between"], "", (span) => spans[span]);
  const hasMenu = (name, value) => name in MENUS && !ADDING.includes(name) && value === query().get(name);
  const others = filters().filter(([name, value]) => !["q", "group"].includes(name) && !hasMenu(name, value));
  return h(
    "div.filters.row",
    { role: "search" },
    action("input", "search", null, { ...search, placeholder: "Search ids, names, reasons" }),
    toggle("menus", "Filters", "menus"),
    Object.entries(MENUS).map(([name, title]) => menu(name, title, choices?.[name] ?? [])),
    action("select", "filterTime", times, { "aria-label": "Time" }),
    others.map(removableFilter),
    filters().length > 0 && link("a.clear", "./", "Clear"),
  );
}

/** The menu of a filter that adds up only adds one, which is then shown beside it. */
function menu(name, title, choices) {
  const chosen = ADDING.includes(name) ? null : query().get(name);
  const values = new Set([...choices.slice(0, MENU_LENGTH).map(({ value }) => value), chosen]);
  return h(
    `select.${chosen ? "set" : ""}`,
    { name, "aria-label": title, "data-action": "filter" },
    h("option", { value: "" }, chosen ? `Any ${title.toLowerCase()}` : title),
    choices.length > MENU_LENGTH && h("option", { value: "", "data-asks": true }, "Find among all…"),
    options([...values].filter(Boolean).sort(), chosen),
  );
}

function removableFilter([name, value]) {
  const href = listLink(filters().filter((other) => other[0] !== name || other[1] !== value));
  const isTime = ["since", "until"].includes(name);
  const shown = isTime ? clockTime(Number(value) ? new Date(value * 1000).toJSON() : value) : value;
  return h("a.button.set", { href, title: "Remove this filter" }, h("span", `${name}: `, shown, " ×"));
}

function incidentList({ incidents, incident_counts }) {
  const unshown = sum(incident_counts) - incidents.length;
  const rest = unshown > 0 && link("a", "?view=incidents", counted(unshown, "more incident"));
  const attributes = { "aria-label": "Incidents", "data-key": "incidents" };
  return incidents.length > 0 && h("section.cards.stack", attributes, incidents.map(foldedIncident), rest);
}

function blindAgent({ agent, unjudged_calls, ignored_spans, advice }) {
  const counts = [
    unjudged_calls > 0 && `${counted(unjudged_calls, "call")} not judged`,
    ignored_spans > 0 && `${counted(ignored_spans, "span")} ignored`,
  ];
  const name = link("a.name", listLink(filtersWith("agent", agent)), agent || "Unnamed agents");
  return h("li", h("p.what.row", name, h("span", counts.filter(Boolean).join(", "))), h("p.next", advice));
}

function pager({ runs, total, next, folded }) {
  const part = runs.length < total && `${number(runs.length)} of `;
  const under = sum(folded) > 0 && `, and ${number(sum(folded))} under incidents`;
  return h(
    "nav.pager.row.soft",
    { "aria-label": "Pages" },
    h("p", part, counted(total, "run"), ", worst first", under),
    query().has("after") && link("a.button", listLink(), "First page"),
    next &&
      h("a.button", { href: listLink([...filters(), ["after", next]]), "data-key": "next" }, "Next page"),
  );
}

function nothingToShow() {
  if (filters().length)
    return h("div.panel.empty.stack", h("h2", "No run matches"), link("a", "./", "Show all runs"));
  const event = '{"type": "run_started", "run_id": "hello", "ts": \'"$(date +%s)"\'}';
  return h(
    "div.panel.empty.stack",
    h("h2", "No runs yet"),
    h("p.soft", "Point an agent's client at this server, or send an event by hand. It shows here at once."),
    h("code", `curl ${new URL("v1/events", location)} -d '${event}'`),
  );
}
