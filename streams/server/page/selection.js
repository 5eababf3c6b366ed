/** The runs picked for a bulk action. They are kept by id, so that no later run slips in. */

import { h } from "./dom.js";
import { query } from "./place.js";
import { counted, number } from "./words.js";

export const ALARM_GROUPS = ["critical", "warning", "muted"];

export class Selection extends Set {
  set(runIds, isSelected) {
    for (const runId of runIds) this[isSelected ? "add" : "delete"](runId);
  }

  /** `page` is the one in sight. */
  bar(page) {
    if (!this.size) return null;
    const matching = countMatching(page);
    const button = (kind, action, text) =>
      h(`button.${kind}`, { "data-action": action, "data-key": action }, text);
    return h(
      "div.bulk",
      { role: "toolbar", "aria-label": "Selected runs", "data-key": "bulk" },
      h("p", h("strong", `${counted(this.size, "run")} selected`), h("small", "The rows hold still")),
      matching > this.size && button("plain", "selectMatching", `Select all ${number(matching)}`),
      button("primary", "resolve", "Resolve"),
      button("", "mute", "Mute"),
      page.runs.some((run) => run.mute && !run.mute.covers && this.has(run.run_id)) &&
        button("", "unmute", "Unmute"),
      button("plain", "deselect", "Clear"),
    );
  }
}

function countMatching({ counts, folded }) {
  const chosen = query().getAll("group");
  const shown = ALARM_GROUPS.filter((group) => !chosen.length || chosen.includes(group));
  return shown.reduce((sum, group) => sum + counts[group] - folded[group], 0);
}
