/** The table of runs, in the list and for a run's children. */

import { h } from "./dom.js";
import { badge, isAlarm, leadingVerdict, muteNote, nextAction, tags } from "./parts.js";
import { runLink } from "./place.js";
import { ALARM_GROUPS } from "./selection.js";
import { ago, number, reason } from "./words.js";

/** With no `selection`, there are no boxes to tick. */
export function runTable(runs, view, selection) {
  const open = runs.filter((run) => ALARM_GROUPS.includes(run.group));
  const allTicked = selection && open.every((run) => selection.has(run.run_id));
  return h(
    "table.runs",
    h(
      "thead",
      h(
        "tr",
        selection && h("th.pick", open.length > 0 && box("selectPage", "Select all on this page", allTicked)),
        h("th.who", "Run"),
        h("th.verdict", "Verdict"),
        h("th.why", "Why"),
        h("th.since", "Since"),
      ),
    ),
    h(
      "tbody",
      runs.map((run) => row(run, view, selection)),
    ),
  );
}

function box(action, label, checked, value) {
  return h(
    "label",
    h("input", { type: "checkbox", "data-action": action, "aria-label": label, checked, value }),
  );
}

function row(run, view, selection) {
  const { run_id: id, group } = run;
  const leading = leadingVerdict(run);
  const alarms = run.verdicts.filter(isAlarm);
  const badges = new Map((alarms.length ? alarms : [leading]).map((one) => [one?.verdict, one]));
  const past = run.had.filter(
    (verdict) => !badges.has(verdict) && (!alarms.length || verdict === "stuck_loop"),
  );
  const unshown = run.open_verdicts - Math.min(alarms.length, badges.size);
  return h(
    `tr.run.${group}`,
    { "data-key": id, "data-stop": true, "data-run": id },
    selection &&
      h("td.pick", ALARM_GROUPS.includes(group) && box("select", `Select ${id}`, selection.has(id), id)),
    // The tags repeat what the filter menus offer, so Tab need not stop at each.
    h("td.who", h("a.name", { href: runLink(id) }, id), h("div.tags", tags(run, view, { tabindex: -1 }))),
    h(
      "td.verdict",
      [...badges.values()].map((one) => one && badge(one.verdict, one.severity)),
      unshown > 0 && h("span.more", `+${number(unshown)} more`),
    ),
    h(
      "td.why",
      leading && h("p", leading.subject && [h("strong", leading.subject), ": "], reason(leading)),
      muteNote(run) || (alarms.length > 0 && nextAction(leading)),
      past.length > 0 && h("p.had", `${run.ended ? "On the way" : "Earlier"}: ${past.join(", ")}`),
    ),
    h("td.since", ago(run.since)),
  );
}
