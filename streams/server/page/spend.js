/** What a run has spent, and what its guard did. */

import { h } from "./dom.js";
import { badge, panel } from "./parts.js";
import { clockTime, cost, dollars, number } from "./words.js";

export function spendPanel({ spend, loop, verdicts }) {
  if (!spend) return null;
  const severity = verdicts.find(({ check }) => check === "spend")?.severity ?? "ok";
  const tokens = (count) => `${number(count)} tokens`;
  const inLoop = loop && cost(loop);
  return panel(
    "Spend",
    null,
    h(
      `div.budget.${severity}`,
      amount(spend.usd, spend.budget_usd, dollars),
      amount(spend.tokens, spend.budget_tokens ?? spend.max_tokens, tokens),
      inLoop && h("p", `The loop ${loop.state === "stands" ? "has cost" : "cost"} ${inLoop}.`),
    ),
  );
}

function amount(spent, limit, spell) {
  if (!spent) return null;
  const percent = (part) => `${(100 * part) / Math.max(spent, limit)}%`;
  return [
    h("p", h("strong", spell(spent)), limit !== null && ` of ${spell(limit)}`),
    limit !== null &&
      h(
        "svg",
        { width: "100%", height: 26, "aria-hidden": "true" },
        h("rect.track", { width: "100%", y: 6, height: 14 }),
        h("rect.used", { width: percent(spent), y: 6, height: 14 }),
        h("line.limit", { x1: percent(limit), x2: percent(limit), y1: 0, y2: 26 }),
      ),
  ];
}

export function guardPanel({ guard }, shorten) {
  const [shown, more] = shorten("actions of the guard", guard.toReversed(), 4);
  const items = shown.map((act) =>
    h(
      "li",
      h("p.what", h("span.check", deed(act)), act.action === "nudge" && outcome(act), clockTime(act.at)),
      h(
        "p",
        `after step ${number(act.step)}`,
        act.verdict && `, for ${act.verdict}`,
        act.shadow && ", in shadow mode",
      ),
    ),
  );
  return items.length > 0 && panel("Guard", "newest first", h("ul.items", items), more);
}

function deed({ action, shadow }) {
  if (action === "nudge") return shadow ? "Would have nudged the model" : "Nudged the model";
  return shadow ? "Would have stopped the run" : "Stopped the run";
}

function outcome({ recovered }) {
  if (recovered === null) return badge("not recovered yet", "info");
  return recovered ? badge("recovered", "ok") : badge("did not recover", "warning");
}
