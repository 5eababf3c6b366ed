/** The mutes in force. */

import { get } from "./api.js";
import * as dialogs from "./dialogs.js";
import { h } from "./dom.js";
import { panel } from "./parts.js";
import { incidentLink, runLink } from "./place.js";
import { View } from "./view.js";
import { ago, counted, number } from "./words.js";

export class MutesView extends View {
  subject = "Mutes";

  load() {
    return get("mutes");
  }

  draw() {
    const { mutes, total } = this.data;
    const kinds = Object.groupBy(mutes, ({ covers }) =>
      covers ? (covers.group ? "Incidents" : "Standing") : "Runs",
    );
    return h(
      "div.list",
      { "data-key": "mutes" },
      h(
        "header.heading",
        h("h1", total ? `${counted(total, "mute")} in force` : "Nothing is muted"),
        h("button.primary", { "data-action": "add" }, "New standing mute"),
      ),
      h("p.lead", "Nobody is notified of what a mute covers. A standing mute covers future runs too."),
      ["Standing", "Incidents", "Runs"].map(
        (kind) => kinds[kind] && panel(kind, null, h("ul.items", kinds[kind].map(item))),
      ),
      total > mutes.length && h("p.lead", `${number(total - mutes.length)} more runs are muted.`),
    );
  }

  add() {
    return dialogs.standingMute();
  }

  lift({ value }) {
    return dialogs.unmute(JSON.parse(value));
  }
}

function item(mute) {
  const [words, selection] = subjectOf(mute);
  const value = JSON.stringify(selection);
  return h(
    "li.mute",
    { "data-key": value, "data-stop": true },
    h("p.what", words),
    h("p", `by ${mute.by ?? "someone"}, ends `, ago(mute.until)),
    h("button", { "data-action": "lift", value }, "Unmute"),
  );
}

/** In words, and as the API selects it. */
function subjectOf({ run_id, covers }) {
  if (!covers) return [h("a.name", { href: runLink(run_id) }, run_id), { runs: [run_id] }];
  const { check, group, labels = {}, ...named } = covers;
  const id = `${check}:${group}`;
  if (group) return [h("a.name", { href: incidentLink(id) }, `${check} ${group}`), { incidents: [id] }];
  const conditions = [
    ...Object.entries(named),
    ...Object.entries(labels).map((pair) => ["label", pair.join("=")]),
  ];
  return [conditions.map(([name, value]) => h("span", `${name} `, h("strong", value))), { matching: covers }];
}
