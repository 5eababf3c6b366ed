/** One run. */

import { get } from "./api.js";
import { budgetPanel } from "./budget.js";
import { h } from "./dom.js";
import { badge, facts, muteButton, muteNote, panel, tags } from "./parts.js";
import { incidentLink, listLink, runLink } from "./place.js";
import { effectsPanel, leasesPanel } from "./receipts.js";
import { runTable } from "./rows.js";
import { guardPanel, spendPanel } from "./spend.js";
import { timelinePanel } from "./timeline.js";
import { checksPanel, historyPanel, verdictCards } from "./verdicts.js";
import { View } from "./view.js";
import { ago, counted, number, reason } from "./words.js";

const USUAL_UNREAD_EVENTS = 10_000;
const INEXACT =
  "This run's saved state is not to be had, so the figures below are worked out from its stored events, " +
  "under this server's policy. Where they differ from a verdict, the verdict is right.";

export class RunView extends View {
  /** Where the pages of steps and of changes end, by the API's names. */
  #before = new Map();

  constructor(runId) {
    super();
    this.subject = runId;
  }

  load() {
    return get("run", [["id", this.subject], ...this.#before]);
  }

  runs() {
    return [this.data, ...this.data.children];
  }

  turnTo({ name, value }) {
    if (value) this.#before.set(name, value);
    else this.#before.delete(name);
    return true;
  }

  draw({ status }) {
    const { data: run, shorten } = this;
    return h(
      "article.detail",
      { "data-key": run.run_id, "data-run": run.run_id },
      h("a.back", { href: listLink() }, "All runs"),
      heading(run, this),
      run.part_of.map(incidentNote),
      verdictCards(run, shorten),
      trailingNote(status),
      !run.is_exact && run.verdicts.length > 0 && h("p.lead", { "data-key": "inexact" }, INEXACT),
      h(
        "div.columns",
        h(
          "div",
          timelinePanel(run, shorten, this.#before.has("steps_before")),
          guardPanel(run, shorten),
          effectsPanel(run, shorten),
          childrenPanel(run, this),
        ),
        h(
          "div",
          budgetPanel(run),
          spendPanel(run),
          checksPanel(run, shorten),
          leasesPanel(run, shorten),
          historyPanel(run, shorten, this.#before.has("changes_before")),
        ),
      ),
    );
  }
}

function heading(run, view) {
  const target = { "data-run": run.run_id };
  return h(
    "header.heading",
    h("div.title", h("h1", run.run_id), h("div.tags", tags(run, view), muteNote(run))),
    h(
      "div.buttons",
      run.open_verdicts > 1 &&
        h("button", { "data-action": "resolveRun", "data-key": "resolve", ...target }, "Resolve all"),
      muteButton(run, "Run", target),
    ),
    facts([
      ["State", run.verdicts.length ? (run.ended ? "Ended" : "Running") : "Not judged yet"],
      ["Steps", number(run.total_steps)],
      ["Last event", ago(run.last_event_at)],
      ["Last new evidence", ago(run.last_evidence_at)],
      run.had.length > 0 && ["Alarms raised", run.had.join(", ")],
      run.events_lost > 0 && ["Events lost", `${number(run.events_lost)}, so a verdict may be wrong`],
      run.parent_run_id && ["Parent", h("a", { href: runLink(run.parent_run_id) }, run.parent_run_id)],
      run.trace_id && ["Trace", h("code", run.trace_id)],
    ]),
  );
}

function incidentNote(incident) {
  const link = h("a", { href: incidentLink(incident.id) }, reason(incident));
  return h(
    "p.what",
    { "data-key": incident.id },
    "Part of an incident:",
    badge(incident.verdict, incident.severity),
    link,
  );
}

function trailingNote({ events_unread }) {
  const text = `The server has ${number(events_unread)} events left to read, so this run's latest may be missing.`;
  return events_unread > USUAL_UNREAD_EVENTS && h("p.none", { "data-key": "trailing" }, text);
}

function childrenPanel({ run_id, children, total_children }, view) {
  const all = h(
    "a",
    { href: listLink([["parent", run_id]]) },
    `List ${counted(total_children, "child", "children")}`,
  );
  const cut = total_children > children.length && `the ${children.length} worst. `;
  return children.length > 0 && panel("Children", [cut, all], runTable(children, view));
}
