/** An incident as a card, with its runs folded under it. */

import { h } from "./dom.js";
import { badge, muteButton, muteNote, nextAction } from "./parts.js";
import { incidentLink, listLink } from "./place.js";
import { runTable } from "./rows.js";
import { ago, counted, number, reason } from "./words.js";

export function incidentList({ incidents, incident_counts }, view) {
  const unshown = Object.values(incident_counts).reduce((sum, count) => sum + count, -incidents.length);
  return (
    incidents.length > 0 &&
    h(
      "section.incidents",
      { "aria-label": "Incidents", "data-key": "incidents" },
      incidents.map((incident) => foldedIncident(incident, view)),
      unshown > 0 && h("a", { href: "?view=incidents" }, `${counted(unshown, "more incident")}`),
    )
  );
}

export function foldedIncident(incident, view) {
  const { id, runs, total_runs } = incident;
  return h(
    "div.incident",
    { "data-key": id },
    incidentCard(incident),
    total_runs > 0 && view.toggle(id, counted(total_runs, "run"), "fold"),
    view.isExpanded(id) && [
      runTable(runs, view),
      total_runs > runs.length && h("p.rest", allRunsLink(incident)),
    ],
  );
}

export function allRunsLink({ id, total_runs }) {
  return h("a", { href: listLink([["under", id]]) }, `List all ${number(total_runs)}`);
}

export function incidentCard(incident, { linked = true } = {}) {
  const { id, check, group, verdict, severity, state } = incident;
  const target = { "data-incident": id };
  return h(
    `div.card.${state === "muted" ? "muted" : severity}`,
    { "data-key": id, "data-stop": state !== "closed", ...target },
    h(
      "p.what",
      badge(verdict, severity),
      linked && h("a.name", { href: incidentLink(id) }, `${check} `, h("strong", group)),
      ago(incident.at),
      muteNote(incident),
    ),
    h("p.reason", reason(incident)),
    nextAction(incident),
    state !== "closed" &&
      h(
        "div.buttons",
        h(
          "button.primary",
          { "data-action": "resolveIncident", "aria-label": `Resolve ${verdict}`, ...target },
          "Resolve",
        ),
        muteButton(incident, "Incident", target),
      ),
  );
}
