/** Runs as rows, and verdicts as cards and as history, for a run and an incident alike. */

import { actsOn, remedyButton, runTarget } from "./actions.js";
import { h } from "./dom.js";
import * as parts from "./parts.js";
import { remark } from "./record.js";
import { ago, clockTime, cost, number, reason } from "./words.js";

const { action, badge, deed, isAlarm, nextAction } = parts;

export function canBeSelected({ group }) {
  return ["critical", "warning", "muted"].includes(group);
}

/** With no set of `selected` ids, there are no boxes to tick. */
export function runTable(runs, selected) {
  const open = runs.filter(canBeSelected);
  const allTicked = selected && open.every((run) => selected.has(run.run_id));
  const head = [
    selected && h("th.pick", open.length > 0 && box("Select all on this page", allTicked)),
    [h("th.who", "Run"), h("th.verdict", "Verdict"), h("th.why", "Why"), h("th.since", "Since")],
  ];
  const rows = runs.map((run) => row(run, selected));
  return parts.table("table.runs", head, rows);
}

function box(label, checked, id) {
  return h(
    "label",
    action("input", "select", null, { type: "checkbox", "aria-label": label, checked, "data-id": id }),
  );
}

/** The attributes of a run among others. */
export function runStop(run) {
  const { run_id, group } = run;
  return {
    "data-key": run_id,
    "data-stop": run_id,
    "data-alarm": isAlarm({ severity: group }),
    ...actsOn(runTarget(run)),
  };
}

function row(run, selected) {
  const id = run.run_id;
  const leading = parts.leadingVerdict(run);
  const alarms = run.verdicts.filter(isAlarm);
  const badges = new Map((alarms.length ? alarms : [leading]).map((one) => [one?.verdict, one]));
  const past = run.had.filter((one) => !badges.has(one) && (!alarms.length || one === "stuck_loop"));
  const muted = alarms.filter((one) => one.mute).map((one) => one.verdict);
  const unshown = run.open_verdicts - Math.min(alarms.length, badges.size);
  return h(
    `tr.run.${run.group}`,
    runStop(run),
    selected && h("td.pick", canBeSelected(run) && box(`Select ${id}`, selected.has(id), id)),
    // The tags repeat what the filter menus offer, so Tab need not stop at each.
    h("td.who", parts.runName(id), h("div.tags.row", parts.tags(run, { tabindex: -1 }))),
    h(
      "td.verdict",
      [...badges.values()].map((one) => one && parts.verdictBadge(one)),
      unshown > 0 && h("small.more", `+${number(unshown)} more`),
    ),
    h(
      "td.why",
      leading && h("p", leading.subject && [h("strong", leading.subject), ": "], reason(leading)),
      parts.muteNote(run) || (alarms.length > 0 && nextAction(leading)),
      !run.mute && muted.length > 0 && h("p.had.soft", `Muted: ${muted.join(", ")}`),
      past.length > 0 && h("p.had.soft", `${run.ended ? "On the way" : "Earlier"}: ${past.join(", ")}`),
    ),
    h("td.since.soft", ago(run.since)),
  );
}

/** `about` follows the badge, and `buttons` follow Resolve, which only an alarm has. */
export function card(standing, attributes, about, buttons) {
  const { verdict, severity, state, mute, goes_on } = standing;
  const resolve = deed("button.primary", "resolve", "Resolve", { "aria-label": `Resolve ${verdict}` });
  return h(
    `div.card.${mute ? "muted" : goes_on ? "info" : severity}`,
    { ...attributes, "data-alarm": isAlarm(standing) },
    h("p.what.row.soft", parts.verdictBadge(standing), about, parts.muteNote(standing)),
    h("p.reason", reason(standing)),
    nextAction(standing),
    (state ? state !== "closed" : isAlarm(standing)) && h("div.buttons.row", resolve, buttons),
  );
}

export function checkName({ check, subject }) {
  return h("span.check", check, subject && [" ", h("code", subject)]);
}

export function historyPanel({ changes, older_changes = null }, isOnOlder = false) {
  const isCut = older_changes === null && changes[0]?.seq > 1;
  const foot = parts.pages(
    "changes_before",
    older_changes,
    isOnOlder,
    isCut && "Earlier changes are not kept.",
  );
  const shown = parts.shorten("changes", changes.toReversed(), 5);
  return parts.listPanel("History", "newest first", shown, historyItem, foot);
}

function historyItem(change) {
  const { id, to, run_id, check, group, evidence } = change;
  const about = group ? { incidents: [`${check}:${group}`] } : { runs: [run_id], check };
  const toMark = { "aria-label": `Mark ${to} as real or false`, ...actsOn({ id, to, about }) };
  return h(
    "li",
    { "data-key": id },
    h("p.what.row", checkName(change), badge(to, change.severity), clockTime(change.at)),
    h("p", reason(change), cost(evidence) && `; the loop had cost ${cost(evidence)}`),
    remark(evidence),
    isAlarm(change) && deed("button", "mark", "Real or false?", toMark),
    evidence.feedback === "false_alarm" && remedyButton(about),
  );
}
