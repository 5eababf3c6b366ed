/** Says whether what is shown can be trusted: in the header, in a banner, and in the tab's title and icon. */

import { h, render, visible } from "./dom.js";
import { clockTime, counted, duration, number, sentence } from "./words.js";

// A receiver that fails is worth a banner, but the verdicts on the page are still right.
const HARMLESS_TO_THE_VIEW = new Set([
  "receiver_failing",
  "clock_behind",
  "events_unkeyed",
  "keys_mixed",
  "digests_unsealed",
]);

export function isTrusted({ status, failure }) {
  return Boolean(status) && !failure && status.problems.every(({ code }) => HARMLESS_TO_THE_VIEW.has(code));
}

/** `status` is the server's last word on itself, and `failure` why there has been none since. */
export function showHealth(health, subject) {
  const { status, failure } = health;
  const trusted = isTrusted(health);
  const problems = failure
    ? [lostContact(health)]
    : status.problems.map(({ message }) => `${sentence(message)}.`);
  render(
    document.getElementById("problems"),
    problems.map((text) => h("p.problem", text)),
  );
  const pulse = document.getElementById("pulse");
  const state = failure ? "Not updating" : trusted ? "Live" : "Not current";
  render(pulse, h("strong", state), !failure && h("span.wide-only", judgedBy(status)));
  pulse.classList.toggle("ok", trusted);
  pulse.classList.toggle("critical", !trusted);
  document.body.classList.toggle("doubted", !trusted);
  document.body.classList.toggle("stale", Boolean(failure));

  const [critical, warning] = ["critical", "warning"].map((group) =>
    status ? status.counts[group] + status.incident_counts[group] : 0,
  );
  const count = critical + warning;
  const alarms = count ? `(${number(count)}) ` : "";
  document.title = `${trusted ? alarms : `${state} · `}${subject ? `${visible(subject)} · ` : ""}runvitals`;
  const icon = `page/icon-${!trusted ? "unknown" : critical ? "critical" : warning ? "warning" : "ok"}.svg`;
  const link = document.getElementById("icon");
  if (link.getAttribute("href") !== icon) link.setAttribute("href", icon);
}

function lostContact({ status, failure, isShowing }) {
  const asOf = status &&
    isShowing && [" What you see is from ", clockTime(status.now), ", and runs may have gone wrong since."];
  return [h("strong", `Not updating: ${failure}.`), asOf];
}

function judgedBy({ mode, workers }) {
  if (mode === "embedded") return "embedded";
  if (!workers) return "workers unknown";
  const lag = workers.lag_events ? `${duration(workers.lag_s)} behind` : "no lag";
  return `${counted(workers.count, "worker")}, ${lag}`;
}
