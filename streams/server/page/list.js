/** Which runs need me now, and why? */

import { get } from "./api.js";
import * as dialogs from "./dialogs.js";
import { h } from "./dom.js";
import { filterBar, groupTiles, MENU_LENGTH, MENUS } from "./filters.js";
import { isTrusted } from "./health.js";
import { incidentList } from "./incidents.js";
import { apiFilters, filters, filtersWith, go, listLink, query } from "./place.js";
import { runTable } from "./rows.js";
import { ALARM_GROUPS, Selection } from "./selection.js";
import { View } from "./view.js";
import { counted, number, sentence, serverNow } from "./words.js";

const TYPING_PAUSE_MS = 150;
const CHOICES_KEEP_MS = 5000;

export class ListView extends View {
  #selection = new Selection();
  /** The page in sight. It trails `data` while runs are selected, so that no row moves under the pointer. */
  #shown = null;
  #asOf;
  #typed = null;
  #typingTimer;
  #choices = { at: -Infinity };

  arrive() {
    this.data = null;
    this.#selection.clear();
    this.#typed = null;
    clearTimeout(this.#typingTimer);
  }

  async load() {
    const [after, address] = [query().get("after"), location.href];
    const page = await get("runs", [
      ...apiFilters(),
      ["incidents", "true"],
      ...(after ? [["after", after]] : []),
    ]);
    const isPastTheEnd = after && !page.runs.length && !this.#selection.size;
    if (isPastTheEnd && address === location.href) go(listLink(), { replace: true });
    if (performance.now() - this.#choices.at > CHOICES_KEEP_MS) {
      this.#choices = { values: await get("filters", { limit: MENU_LENGTH + 1 }), at: performance.now() };
    }
    return page;
  }

  runs() {
    return [...this.#shown.runs, ...this.incidents().flatMap((incident) => incident.runs)];
  }

  incidents() {
    return this.#shown.incidents;
  }

  asOf() {
    return this.#asOf;
  }

  /** Until there is data it draws only the filters, which keep the focus while a person types. */
  draw(health) {
    if (!this.#selection.size) [this.#shown, this.#asOf] = [this.data, this.data?.as_of];
    const page = this.#shown;
    const off = health.status?.incidents_off;
    return h(
      "div.list",
      { "data-key": "list" },
      h(
        "h1",
        page
          ? headline(this.data, isTrusted(health))
          : health.failure
            ? "Cannot tell which runs need you"
            : "Looking…",
      ),
      off && h("p.lead", { "data-key": "off" }, `${sentence(off)}.`),
      groupTiles(this.data?.counts),
      filterBar(this.#choices.values, this.#typed ?? query().get("q") ?? "", this),
      page && [
        incidentList(page, this),
        this.#selection.bar(page),
        page.runs.length > 0 && [runTable(page.runs, this, this.#selection), pager(page)],
        !page.runs.length && !page.incidents.length && nothingToShow(),
      ],
    );
  }

  search({ value }) {
    this.#typed = value;
    clearTimeout(this.#typingTimer);
    this.#typingTimer = setTimeout(
      () => go(listLink(filtersWith("q", value)), { replace: true }),
      TYPING_PAUSE_MS,
    );
  }

  async filter({ name, value, selectedOptions: [option] }) {
    const chosen =
      "asks" in option.dataset ? await dialogs.findValue(name, MENUS[name].toLowerCase()) : value;
    if (chosen !== false) go(listLink(filtersWith(name, chosen)));
  }

  async filterTime({ value }) {
    const since = () => [["since", new Date(serverNow() - value * 1000).toISOString()]];
    const span = value === "between" ? await dialogs.timeSpan() : since();
    if (span) go(listLink([...filters().filter(([name]) => name !== "since" && name !== "until"), ...span]));
  }

  select({ value, checked }) {
    this.#selection.set([value], checked);
  }

  selectPage({ checked }) {
    const open = this.#shown.runs.filter((run) => ALARM_GROUPS.includes(run.group));
    this.#selection.set(
      open.map((run) => run.run_id),
      checked,
    );
  }

  async selectMatching() {
    const shown = this.#shown;
    try {
      const { runs, as_of } = await get("run-ids", [...apiFilters(), ["incidents", "true"]]);
      if (shown !== this.#shown) return;
      this.#selection.set(runs, true);
      this.#asOf = as_of;
      return true;
    } catch (error) {
      dialogs.toast(`Not selected: ${error.message}.`);
    }
  }

  deselect() {
    this.#selection.clear();
  }

  resolve() {
    const runs = [...this.#selection];
    if (runs.length === 1 && this.#shown.runs.some((run) => run.run_id === runs[0])) {
      return this.#finish(this.resolveRun({ dataset: { run: runs[0] } }));
    }
    const what = `every open verdict of ${counted(runs.length, "run")}`;
    return this.#finish(dialogs.resolve(what, { runs, as_of: this.#asOf }));
  }

  mute() {
    return this.#finish(dialogs.mute(counted(this.#selection.size, "run"), { runs: [...this.#selection] }));
  }

  unmute() {
    return this.#finish(dialogs.unmute({ runs: [...this.#selection] }));
  }

  async #finish(asking) {
    const done = await asking;
    if (done) this.#selection.clear();
    return done;
  }
}

function headline({ counts, folded, incident_counts }, trusted) {
  const loud = ({ critical, warning }) => critical + warning;
  const [incidents, runs] = [loud(incident_counts), loud(counts) - loud(folded)];
  const run = filters().some(([name]) => name !== "group") ? "matching run" : "run";
  const parts = [incidents && counted(incidents, "incident"), runs && counted(runs, run)].filter(Boolean);
  if (parts.length) return `${parts.join(" and ")} ${incidents + runs === 1 ? "needs" : "need"} you`;
  return trusted ? `No ${run} needs you` : "Cannot tell which runs need you";
}

function pager({ runs, total, next, folded }) {
  const under = Object.values(folded).reduce((sum, count) => sum + count);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h(
      "p",
      runs.length < total ? `${number(runs.length)} of ${counted(total, "run")}` : counted(total, "run"),
      ", worst first",
      under > 0 && `, and ${number(under)} under incidents`,
    ),
    query().has("after") && h("a.button", { href: listLink() }, "First page"),
    next &&
      h("a.button", { href: listLink([...filters(), ["after", next]]), "data-key": "next" }, "Next page"),
  );
}

function nothingToShow() {
  if (filters().length) {
    return h("div.panel.empty", h("h2", "No run matches"), h("a", { href: "./" }, "Show all runs"));
  }
  const event = '{"type": "run_started", "run_id": "hello", "ts": \'"$(date +%s)"\'}';
  return h(
    "div.panel.empty",
    h("h2", "No runs yet"),
    h("p", "Point an agent's client at this server, or send an event by hand. It shows here at once."),
    h("code", `curl ${new URL("v1/events", location)} -d '${event}'`),
  );
}
