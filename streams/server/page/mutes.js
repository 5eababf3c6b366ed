/** The mutes in force. */

import { actsOn } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { action, link, listPanel, runName } from "./parts.js";
import { incidentLink } from "./place.js";
import { ago, counted, number } from "./words.js";

export class MutesView {
  subject = "Mutes";

  load() {
    return get("mutes");
  }

  draw() {
    const { mutes, total } = this.data;
    const kinds = Object.groupBy(mutes, ({ covers }) =>
      covers?.group ? "Incidents" : covers ? "Standing" : "Runs",
    );
    const title = h("h1", total ? `${counted(total, "mute")} in force` : "Nothing is muted");
    return h(
      "div.list.stack",
      { "data-key": "mutes" },
      h("header.heading", title, action("button.primary", "standingMute", "New standing mute")),
      h("p.soft", "Nobody is notified of what a mute covers. A standing mute covers future runs too."),
      ["Standing", "Incidents", "Runs"].map((kind) => listPanel(kind, null, [kinds[kind] ?? []], item)),
      total > mutes.length && h("p.soft", `${number(total - mutes.length)} more runs are muted.`),
    );
  }
}

function item(mute) {
  const [words, selection] = subjectOf(mute);
  return h(
    "li.mute",
    { "data-key": JSON.stringify(selection), "data-stop": mute.run_id ?? true, ...actsOn({ selection }) },
    h("p.what.row", words),
    h("p", `by ${mute.by ?? "someone"}, ends `, ago(mute.until)),
    action("button", "unmute", "Unmute"),
  );
}

/** In words, and as the API selects it. */
function subjectOf({ run_id, covers }) {
  if (!covers) return [runName(run_id), { runs: [run_id] }];
  const { check, group, labels = {}, ...named } = covers;
  const id = `${check}:${group}`;
  if (group) return [link("a.name", incidentLink({ id }), `${check} ${group}`), { incidents: [id] }];
  const conditions = [
    ...Object.entries(named),
    ...Object.entries(labels).map((pair) => ["label", pair.join("=")]),
  ];
  return [conditions.map(([name, value]) => h("span", `${name} `, h("strong", value))), { matching: covers }];
}
