/** A run's verdicts: those that need a person, where each check stands, and how it got there. */

import { h } from "./dom.js";
import { badge, isAlarm, leadingVerdict, nextAction, pages, panel } from "./parts.js";
import { remedyButton } from "./remedy.js";
import { ago, clockTime, cost, reason } from "./words.js";

const FEEDBACK = { real: "A real alarm. ", false_alarm: "A false alarm. " };

/** The open verdicts or, with none, the one that says most about the run. */
export function verdictCards(run, shorten) {
  const alarms = run.verdicts.filter(isAlarm);
  const [shown, more] = shorten(
    "open verdicts",
    alarms.length ? alarms : [leadingVerdict(run)].filter(Boolean),
    3,
  );
  return (
    shown.length > 0 &&
    h(
      "section.cards",
      { "aria-label": "Where it stands" },
      shown.map((one) => card(one, run)),
      more,
    )
  );
}

function card(standing, { run_id, loop }) {
  const { check, subject, verdict, severity } = standing;
  const target = { "data-run": run_id, "data-check": check, "data-subject": subject };
  const spent = verdict === "stuck_loop" && loop && cost(loop);
  return h(
    `div.card.${severity}`,
    { "data-key": `${check} ${subject ?? ""}`, "data-stop": true, tabindex: -1, ...target },
    h(
      "p.what",
      badge(verdict, severity),
      checkName(standing),
      ago(standing.at),
      spent && h("span", `has cost ${spent}`),
    ),
    h("p.reason", reason(standing)),
    nextAction(standing),
    isAlarm(standing) &&
      h(
        "div.buttons",
        h(
          "button.primary",
          { "data-action": "resolveRun", "aria-label": `Resolve ${verdict}`, ...target },
          "Resolve",
        ),
      ),
  );
}

/** For each cancellation its latest verdict, trouble first. */
function cancellations(run) {
  const history = run.changes.map((change) => ({ ...change, verdict: change.to }));
  const all = [...history, ...run.verdicts].filter((one) => one.check === "cancel");
  return [...new Map(all.map((one) => [one.subject, one])).values()].sort((a, b) => isAlarm(b) - isAlarm(a));
}

export function checksPanel(run, shorten) {
  const standing = run.verdicts.filter((one) => one.subject === null);
  const [shown, more] = shorten("checks", [...standing, ...cancellations(run)], 6);
  const items = shown.map((one) =>
    h(
      "li",
      h("p.what", checkName(one), badge(one.verdict, one.severity), ago(one.at)),
      !isAlarm(one) && [h("p", reason(one)), nextAction(one)], // an alarm has its card above
    ),
  );
  return items.length > 0 && panel("Checks", null, h("ul.items", items), more);
}

export function historyPanel({ changes, older_changes = null }, shorten, isOnOlder = false) {
  const [shown, more] = shorten("changes", changes.toReversed(), 5);
  const items = shown.map((change) =>
    h(
      "li",
      { "data-key": change.id },
      h("p.what", checkName(change), badge(change.to, change.severity), clockTime(change.at)),
      h("p", reason(change), cost(change.evidence) && `; the loop had cost ${cost(change.evidence)}`),
      remark(change.evidence),
      remedyButton(change),
    ),
  );
  const isCut = older_changes === null && changes[0]?.seq > 1;
  const foot = pages("changes_before", older_changes, isOnOlder, isCut && "Earlier changes are not kept.");
  return items.length > 0 && panel("History", "newest first", h("ul.items", items), more, foot);
}

function remark({ feedback, note }) {
  return Boolean(feedback || note) && h("p", FEEDBACK[feedback], note && h("q", note));
}

function checkName({ check, subject }) {
  return h("span.check", check, subject && [" ", h("code", subject)]);
}
