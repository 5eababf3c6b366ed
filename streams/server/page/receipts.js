/** What a run waits on, and what it has done to the world. */

import { h } from "./dom.js";
import { badge, isAlarm, panel } from "./parts.js";
import { ago, clockTime, counted, number, reason } from "./words.js";

const LEASE_STATES = { held: "ok", released: "settled", ended: "settled" };
const ENTRIES_SHOWN = 5;
const IGNORED = {
  other_request: "ignored: for another request",
  not_authoritative: "ignored: only a direct read can show that nothing happened",
  out_of_date: "ignored: out of date",
  repeat: "ignored: a repeat",
};

export function leasesPanel({ leases, total_leases }, shorten) {
  const isOver = ({ state }) => LEASE_STATES[state] === "settled";
  const [shown, more] = shorten(
    "leases",
    leases.toReversed().sort((a, b) => isOver(a) - isOver(b) || (a.state === "held") - (b.state === "held")),
    4,
  );
  const items = shown.map((lease) => {
    const facts = [
      lease.kind,
      lease.expires_at &&
        !isOver(lease) && [lease.state === "lapsed" ? "expired " : "expires ", ago(lease.expires_at)],
      lease.renewals > 0 && counted(lease.renewals, "renewal"),
      lease.kind === "approval" && !lease.can_resume && "no resume_ref",
      h("code", lease.lease_id),
    ];
    return h(
      "li",
      { "data-key": lease.lease_id },
      h(
        "p.what",
        h("span.check", lease.owner || "Nobody"),
        badge(lease.state, LEASE_STATES[lease.state] ?? "warning"),
      ),
      h(
        "p",
        facts.filter(Boolean).map((fact, place) => [place > 0 && " · ", fact]),
      ),
    );
  });
  return (
    items.length > 0 && panel("Leases", tally(leases, total_leases, "lease"), h("ul.items", items), more)
  );
}

function tally(shown, total, noun) {
  const all = counted(total, noun);
  return total > shown.length ? `${number(shown.length)} of ${all}, trouble first` : all;
}

export function effectsPanel({ effects, total_effects }, shorten) {
  const [shown, more] = shorten(
    "effects",
    effects.toReversed().sort((a, b) => isAlarm(b) - isAlarm(a)),
    4,
  );
  const items = shown.map((effect) => {
    const attempts = [...Map.groupBy(effect.history, (entry) => entry.of_attempt).values()];
    const [latest, earlier] = shorten(`attempts at ${effect.operation_id}`, attempts.toReversed(), 3);
    return h(
      "li",
      { "data-key": effect.operation_id },
      h(
        "p.what",
        h("span.check", effect.operation_id),
        effect.verdict && badge(effect.verdict, effect.severity),
      ),
      effect.reason && !isAlarm(effect) && h("p", reason(effect)), // an alarm has its card above
      !attempts.length && h("p", "Its events are not kept."),
      earlier,
      latest.toReversed().map(attempt),
    );
  });
  const note = tally(effects, total_effects, "operation");
  return items.length > 0 && panel("Effects", note, h("ul.items", items), more);
}

/** An intent, beside the answer that it got and the probes that followed it. */
function attempt(entries) {
  const ofKind = (kind) => entries.filter((entry) => entry.kind === kind);
  return h(
    "dl.receipt",
    Object.entries(STAGES).map(([kind, stage]) => column(stage, ofKind(kind))),
  );
}

const STAGES = {
  intent: {
    title: "Intent",
    absent: "none recorded",
    words: ({ attempt, idempotency_key, repeat_safe }) => [
      attempt && `attempt ${attempt}, `,
      idempotency_key
        ? ["key ", h("code", idempotency_key.slice(0, 8))]
        : repeat_safe
          ? "safe to repeat"
          : "no key",
    ],
  },
  transport: {
    title: "Transport",
    absent: "no answer",
    words: ({ status, receipt_hash }) => (receipt_hash ? `${status}, with a receipt` : status),
  },
  probe: {
    title: "Probe",
    absent: "not probed",
    words: ({ matches, authoritative, method }) => [
      counted(matches, "match", "matches"),
      authoritative ? ", direct read" : ", not authoritative",
      method && ` (${method})`,
    ],
  },
};

function column({ title, absent, words }, entries) {
  const earlier = entries.length - ENTRIES_SHOWN;
  return h(
    "div",
    h("dt", title),
    !entries.length && h("dd.old", absent),
    earlier > 0 && h("dd.old", `${earlier} earlier`),
    entries
      .slice(-ENTRIES_SHOWN)
      .map((entry) =>
        h(
          `dd.${entry.ignored ? "ignored" : ""}`,
          words(entry),
          " ",
          clockTime(entry.at),
          entry.ignored && h("em", IGNORED[entry.ignored]),
        ),
      ),
  );
}
