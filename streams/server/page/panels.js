/** What a run has spent of its time and money, what it waits on, and what it has done to the world. */

import { h } from "./dom.js";
import { badge, isAlarm, listPanel, panel, shorten, verdictBadge } from "./parts.js";
import { ago, clockTime, cost, counted, dollars, duration, number, reason, sentence } from "./words.js";

const LEASE_STATES = { held: "ok", released: "settled", ended: "settled" };
const DEEDS = {
  nudge: ["Nudged the model", "Would have nudged the model"],
  stop: ["Stopped the run", "Would have stopped the run"],
  hold: ["Held a call", "Would have held a call"],
  note: ["Gave the model a note", "Would have given the model a note"],
};
const ORDER_STATES = { asked: "info", done: "ok", unacknowledged: "warning" };
const ENTRIES_SHOWN = 5;
const IGNORED = {
  other_request: "ignored: for another request",
  not_authoritative: "ignored: only a direct read can show that nothing happened",
  out_of_date: "ignored: out of date",
  repeat: "ignored: a repeat",
};

/** `amounts` lie end to end, each with its class, against a line at the limit. */
function bar(amounts, limit, label) {
  const total = amounts.reduce((sum, [, amount]) => sum + amount, 0);
  const percent = (amount) => `${(100 * Math.max(0, amount)) / (Math.max(total, limit) || 1)}%`;
  let end = 0;
  const segments = amounts.map(([kind, amount]) => {
    end += amount;
    return h(`rect.${kind}`, { x: percent(end - amount), width: percent(amount), y: 6, height: 14 });
  });
  return h(
    "svg",
    { width: "100%", height: 26, role: "img", "aria-label": label },
    h("rect.track", { width: "100%", y: 6, height: 14 }),
    segments,
    h("line.limit", { x1: percent(limit), x2: percent(limit), y1: 0, y2: 26 }),
  );
}

export function deadlinePanel({ budget, verdicts }) {
  if (!budget) return null;
  const { total_s, used_s, stopped } = budget;
  const amounts = [
    ["used", Math.max(0, used_s), "Used"],
    ["estimate", budget.estimate_s, "Estimated work left"],
    ["margin", stopped ? 0 : budget.margin_s, "Cleanup margin"],
  ].filter(([kind, seconds]) => seconds || kind === "used");
  const left = `${stopped ? "Stopped with " : ""}${duration(total_s - used_s)} left`;
  const state = used_s > total_s ? `${duration(used_s - total_s)} past its budget` : left;
  const legend = amounts.map(([kind, seconds, name]) =>
    h("div.row", h(`dt.key.${kind}`, name), h("dd", duration(seconds))),
  );
  const content = h(
    `div.budget.stack.${verdicts.find(({ check }) => check === "deadline")?.severity ?? "info"}`,
    h("p.soft", h("strong", state), total_s > 0 && ` of ${duration(total_s)}`),
    bar(amounts, total_s, `${duration(used_s)} used of ${duration(total_s)}`),
    h("dl", legend),
  );
  return panel("Deadline", clockTime(budget.deadline_at), content);
}

export function spendPanel({ spend, loop, verdicts }) {
  if (!spend) return null;
  const standing = verdicts.find(({ check }) => check === "spend");
  const isUnpriced = standing?.verdict === "unpriced";
  const inLoop = loop && cost(loop);
  const content = h(
    `div.budget.stack.${standing?.severity ?? "ok"}`,
    amount(spend.usd, spend.budget_usd, dollars),
    isUnpriced && h("p.soft", "Some calls came with no cost or usage, so the true figure may be higher."),
    amount(spend.tokens, spend.budget_tokens ?? spend.max_tokens, (count) => counted(count, "token")),
    inLoop && h("p.soft", `The loop ${loop.state === "stands" ? "has cost" : "cost"} ${inLoop}.`),
  );
  return panel("Spend", null, content);
}

function amount(used, limit, spell) {
  if (!used) return null;
  const words = h(
    "p.soft",
    h("strong", spell(used, limit ?? used)),
    limit !== null && ` of ${spell(limit, used)}`,
  );
  return [words, limit !== null && bar([["used", used]], limit, words.textContent)];
}

export function guardPanel({ guard }) {
  const shown = shorten("actions of the guard", guard.toReversed(), 4);
  return listPanel("Guard", "newest first", shown, ({ action, shadow, recovered, at, step, verdict }) => {
    const deed = h("span.check", DEEDS[action]?.[shadow ? 1 : 0] ?? action);
    return h(
      "li",
      h("p.what.row", deed, action === "nudge" && outcome(recovered), clockTime(at)),
      h("p", `after step ${number(step)}`, verdict && `, for ${verdict}`, shadow && ", in shadow mode"),
    );
  });
}

export function ordersPanel({ orders }) {
  return listPanel("Orders", "newest first", shorten("orders", orders.toReversed(), 2), (order) => {
    const { id, kind, by, note, at, state } = order;
    const what = [
      h("span.check", `${sentence(kind)}, by ${by}`),
      badge(state, ORDER_STATES[state]),
      clockTime(at),
    ];
    return h("li", { "data-key": id }, h("p.what.row", what), note && h("p", h("q", note)));
  });
}

function outcome(recovered) {
  if (recovered === null) return badge("not recovered yet", "info");
  return recovered ? badge("recovered", "ok") : badge("did not recover", "warning");
}

export function leasesPanel({ leases, total_leases }) {
  const isOver = ({ state }) => LEASE_STATES[state] === "settled";
  const troubleFirst = (a, b) => isOver(a) - isOver(b) || (a.state === "held") - (b.state === "held");
  const shown = shorten("leases", leases.toReversed().sort(troubleFirst), 4);
  return listPanel("Leases", tally(leases, total_leases, "lease"), shown, (lease) => {
    const { lease_id, kind, state, expires_at, renewals } = lease;
    const isStranded = kind === "approval" && !lease.can_resume && !isOver(lease);
    const facts = [
      expires_at && !isOver(lease) && [state === "lapsed" ? "expired " : "expires ", ago(expires_at)],
      renewals > 0 && counted(renewals, "renewal"),
      isStranded && "no resume_ref, so an answer could not resume the run",
      h("code", lease_id),
    ].map((fact) => fact && [" · ", fact]);
    const owner = h("span.check", lease.owner || "Nobody");
    const what = h("p.what.row", owner, badge(state, (!isStranded && LEASE_STATES[state]) || "warning"));
    return h("li", { "data-key": lease_id }, what, h("p", kind, facts));
  });
}

function tally(shown, total, noun) {
  const all = counted(total, noun);
  return total > shown.length ? `${number(shown.length)} of ${all}, trouble first` : all;
}

export function effectsPanel({ effects, total_effects }) {
  const troubleFirst = effects.toReversed().sort((a, b) => isAlarm(b) - isAlarm(a));
  const note = tally(effects, total_effects, "operation");
  return listPanel("Effects", note, shorten("effects", troubleFirst, 4), (effect) => {
    const { operation_id, verdict, history } = effect;
    const attempts = [...Map.groupBy(history, (entry) => entry.of_attempt).values()];
    const [latest, earlier] = shorten(`attempts at ${operation_id}`, attempts.toReversed(), 3);
    return h(
      "li",
      { "data-key": operation_id },
      h("p.what.row", h("span.check", operation_id), verdict && verdictBadge(effect)),
      effect.reason && !isAlarm(effect) && h("p", reason(effect)), // an alarm has its card above
      !attempts.length && !effect.inferred && h("p", "Its events are not kept."),
      earlier,
      latest.toReversed().map(attempt),
    );
  });
}

/** An intent, beside the answer that it got and the probes that followed it. */
function attempt(entries) {
  const ofKind = Object.groupBy(entries, (entry) => entry.kind);
  const columns = Object.entries(STAGES).map(([kind, stage]) => column(stage, ofKind[kind] ?? []));
  return h("dl.receipt", columns);
}

const STAGES = {
  intent: {
    title: "Intent",
    absent: "none recorded",
    words: ({ attempt, idempotency_key, repeat_safe }) => [
      attempt && `attempt ${attempt}, `,
      idempotency_key && ["key ", h("code", idempotency_key.slice(0, 8))],
      !idempotency_key && (repeat_safe ? "safe to repeat" : "no key"),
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
  const shown = entries.slice(-ENTRIES_SHOWN).map((entry) => {
    const why = entry.ignored && h("em", IGNORED[entry.ignored]);
    return h(why ? "dd.soft" : "dd", words(entry), " ", clockTime(entry.at), why);
  });
  const note = earlier > 0 ? `${earlier} earlier` : !entries.length && absent;
  return h("div", h("dt", title), note && h("dd.soft", note), shown);
}
