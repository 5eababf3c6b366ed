/** One run. */

import { actsOn, orderButtons, runTarget } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { deadlinePanel, effectsPanel, guardPanel, leasesPanel, ordersPanel, spendPanel } from "./panels.js";
import * as parts from "./parts.js";
import { incidentLink, listLink, runLink } from "./place.js";
import { actionsPanel, withActions } from "./record.js";
import { card, checkName, historyPanel, runTable } from "./rows.js";
import { timelinePanel } from "./timeline.js";
import { ago, cost, counted, duration, number, reason } from "./words.js";

const { badge, isAlarm, link, shorten } = parts;
const USUAL_UNREAD_EVENTS = 10_000;
const INEXACT =
  "This run's saved state is not to be had, so the figures below are worked out from its stored events, " +
  "under this server's policy. Where they differ from a verdict, the verdict is right.";

export class RunView {
  /** Where the pages of steps and of changes end, by the API's names. */
  #before = new Map();

  constructor(runId) {
    this.subject = runId;
  }

  load() {
    return withActions(get("run", [["id", this.subject], ...this.#before]), { run: this.subject });
  }

  turnTo({ name, value }) {
    if (value) this.#before.set(name, value);
    else this.#before.delete(name);
    return true;
  }

  draw({ status: { events_unread } }) {
    const run = this.data;
    const timeline = timelinePanel(run, this.#before.has("steps_before"));
    const history = historyPanel(run, this.#before.has("changes_before"));
    const trailing = `The server has ${number(events_unread)} events left to read, so this run's latest may be missing.`;
    return h(
      "article.detail.stack",
      { "data-key": run.run_id, ...actsOn(runTarget(run)) },
      link("a.back", listLink(), "All runs"),
      heading(run),
      h("div.tools.row", parts.linksOut(run), !run.ended && orderButtons(run.remote)),
      run.part_of.map(incidentNote),
      verdictCards(run),
      ordersPanel(run),
      events_unread > USUAL_UNREAD_EVENTS && h("p.soft", { "data-key": "trailing" }, trailing),
      !run.is_exact && run.verdicts.length > 0 && h("p.soft", { "data-key": "inexact" }, INEXACT),
      h(
        "div.columns.stack",
        h("div.stack", timeline, guardPanel(run), effectsPanel(run), childrenPanel(run)),
        h(
          "div.stack",
          deadlinePanel(run),
          spendPanel(run),
          checksPanel(run),
          leasesPanel(run),
          actionsPanel(run),
          history,
        ),
      ),
    );
  }
}

function heading(run) {
  const resolveAll = run.open_verdicts > 1 && parts.deed("button", "resolve", "Resolve all");
  return h(
    "header.heading",
    h("div.title.row", h("h1", run.run_id), h("div.tags.row", parts.tags(run), parts.muteNote(run))),
    h("div.buttons.row", resolveAll, parts.muteButton(run)),
    parts.facts([
      ["State", run.verdicts.length ? (run.ended ? "Ended" : "Running") : "Not judged yet"],
      run.in_flight.length > 0 && ["Doing now", doingNow(run.in_flight)],
      ["Steps", number(run.total_steps)],
      ["Last event", ago(run.last_event_at)],
      ["Last new evidence", ago(run.last_evidence_at)],
      run.had.length > 0 && ["Alarms raised", run.had.join(", ")],
      run.events_lost > 0 && ["Events lost", `${number(run.events_lost)}, so a verdict may be wrong`],
      run.parent_run_id && ["Parent", link("a", runLink(run.parent_run_id), run.parent_run_id)],
      run.trace_id && ["Trace", h("code", run.trace_id)],
    ]),
  );
}

function doingNow([{ tool, for_s }, ...others]) {
  return [
    tool,
    for_s !== null && `, for ${duration(for_s)}`,
    others.length > 0 && `, and ${counted(others.length, "other call")}`,
  ];
}

function incidentNote(incident) {
  const about = [
    badge(incident.verdict, incident.severity),
    link("a", incidentLink(incident), reason(incident)),
  ];
  return h("p.what.row", { "data-key": incident.id }, "Part of an incident:", about);
}

/** The open verdicts or, with none, the one that says most about the run. */
function verdictCards(run) {
  const alarms = run.verdicts.filter(isAlarm);
  const [shown, more] = shorten("open verdicts", alarms.length ? alarms : [parts.leadingVerdict(run)], 3);
  const cards = shown.filter(Boolean).map((one) => {
    const place = { "data-key": `${one.check} ${one.subject ?? ""}`, "data-stop": true, tabindex: -1 };
    const spent = one.verdict === "stuck_loop" && run.loop && cost(run.loop);
    const about = [checkName(one), ago(one.at), spent && h("span", `has cost ${spent}`)];
    return card(one, { ...place, ...actsOn(runTarget(run, one)) }, about);
  });
  return cards.length > 0 && h("section.cards.stack", { "aria-label": "Where it stands" }, cards, more);
}

/** For each cancellation its latest verdict, trouble first. */
function cancellations(run) {
  const history = run.changes.map((change) => ({ ...change, verdict: change.to }));
  const all = [...history, ...run.verdicts].filter(
    ({ check, subject }) => check === "cancel" && !run.orders.some(({ id }) => id === subject),
  );
  return [...new Map(all.map((one) => [one.subject, one])).values()].sort((a, b) => isAlarm(b) - isAlarm(a));
}

function checksPanel(run) {
  const standing = [...run.verdicts.filter((one) => one.subject === null), ...cancellations(run)];
  return parts.listPanel("Checks", null, shorten("checks", standing, 6), (one) =>
    h(
      "li",
      h("p.what.row", checkName(one), parts.verdictBadge(one), ago(one.at)),
      !isAlarm(one) && [h("p", reason(one)), parts.nextAction(one)], // an alarm has its card above
    ),
  );
}

function childrenPanel({ run_id, children, total_children }) {
  const all = link(
    "a",
    listLink([["parent", run_id]]),
    `List ${counted(total_children, "child", "children")}`,
  );
  const cut = total_children > children.length && `the ${children.length} worst. `;
  return children.length > 0 && parts.panel("Children", [cut, all], runTable(children));
}
