/** An incident as a card with its runs folded under it, in a view of its own, and in the list of all. */

import { actsOn, incidentTarget, orderButtons } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import * as parts from "./parts.js";
import { incidentLink, listLink, membersLink, runLink } from "./place.js";
import { actionsPanel, withActions } from "./record.js";
import { card, historyPanel, runStop, runTable } from "./rows.js";
import { ago, counted, dollars, number, reason, sentence, spent } from "./words.js";

const { link } = parts;
const TREE_CHECKS = ["chain", "children"];
const DEEPEST_INDENT = 8;

export function foldedIncident(incident) {
  const { episode: key, runs, total_runs } = incident;
  const name = link("a.name", incidentLink(incident), `${incident.check} `, h("strong", incident.group));
  const rest = total_runs > runs.length && h("p.pages", allRunsLink(incident));
  return h(
    "div.incident.panel",
    { "data-key": key },
    incidentCard(incident, name),
    total_runs > 0 && parts.toggle(key, counted(total_runs, "run"), "expand.fold"),
    parts.isExpanded(key) && [runTable(runs), rest],
  );
}

function incidentCard(incident, name) {
  const { id, state, at } = incident;
  const attributes = {
    "data-key": incident.episode,
    "data-stop": state !== "closed" && id,
    ...actsOn(incidentTarget(incident)),
  };
  return card(incident, attributes, [name, ago(at)], parts.muteButton(incident));
}

function allRunsLink(incident) {
  return link("a", membersLink(incident), `List all ${number(incident.total_runs)}`);
}

export class IncidentView {
  #asked;

  constructor(id, episode) {
    this.subject = id;
    this.#asked = episode ? { id, episode } : { id };
  }

  load() {
    return withActions(get("incident", this.#asked), { incident: this.subject });
  }

  draw() {
    const incident = this.data;
    const { id, check, runs, total_runs, evidence, root, run_id } = incident;
    const note = [total_runs > runs.length && `the ${number(runs.length)} worst. `, allRunsLink(incident)];
    const members =
      runs.length > 0 && parts.panel("Runs", note, TREE_CHECKS.includes(check) ? tree(runs) : runTable(runs));
    const ending = incident.goes_on ? "Resolved, and still going on" : "Over";
    const isLive = TREE_CHECKS.includes(check) && runs.some((run) => !run.ended);
    const everyRun = actsOn({
      selection: check === "chain" ? { chain: incident.group } : { incidents: [id] },
      name: `the runs of ${incident.group}`,
    });
    const facts = parts.facts([
      ["State", incident.state === "closed" ? `${ending}; was ${incident.raised_as}` : "Open"],
      total_runs > 0 && ["Runs concerned", number(total_runs)],
      evidence.error_class && ["Error", evidence.error_class],
      evidence.tokens > 0 && ["Tokens", number(evidence.tokens)],
      evidence.usd > 0 && ["Spent", dollars(evidence.usd)],
      root && ["Root", link("a", runLink(root), root)],
      run_id && ["Open first", link("a", runLink(run_id), run_id)],
    ]);
    return h(
      "article.detail.stack",
      { "data-key": id, ...actsOn(incidentTarget(incident)) },
      link("a.back", listLink(), "All runs"),
      h("header.heading", h("div.title.row", h("h1", incident.group), h("span.tag", check)), facts),
      h("div.tools.row", everyRun, parts.linksOut(incident), isLive && orderButtons(incident.remote)),
      incidentCard(incident),
      h(
        "div.columns.stack",
        h("div.stack", members),
        h("div.stack", actionsPanel(incident), historyPanel(incident)),
      ),
    );
  }
}

/** Each run under its parent. One whose parent is not here is a root, as is one of a ring of parents. */
function tree(runs) {
  const inOrder = runs.toSorted((a, b) => Date.parse(a.first_at) - Date.parse(b.first_at));
  const children = Map.groupBy(inOrder, (run) => run.parent_run_id);
  const known = new Set(runs.map((run) => run.run_id));
  const drawn = new Set();
  const branch = (run, depth) => {
    if (drawn.has(run)) return null;
    drawn.add(run);
    const below = (children.get(run.run_id) ?? []).map((child) => branch(child, depth + 1)).filter(Boolean);
    const kind = depth < DEEPEST_INDENT ? "ul.branches" : "ul";
    return h("li", { "data-key": run.run_id }, member(run, depth), below.length > 0 && h(kind, below));
  };
  const roots = inOrder.filter((run) => !known.has(run.parent_run_id));
  const branches = [...roots, ...inOrder].map((run) => branch(run, 0));
  return h("ul.tree", branches);
}

function member(run, depth) {
  const leading = parts.leadingVerdict(run);
  return h(
    "div.member",
    runStop(run),
    h(
      "p.what.row",
      parts.runName(run.run_id),
      run.agent && h("span.tag", run.agent),
      depth > DEEPEST_INDENT && h("span.tag", `generation ${depth}`),
      leading && parts.verdictBadge(leading),
      run.spend && h("span.spent.soft", spent(run.spend)),
    ),
    leading && h("p.soft", reason(leading)),
  );
}

export class IncidentsView {
  subject = "Incidents";

  load() {
    return get("incidents", { state: "all", limit: 200 });
  }

  draw() {
    const { incidents, total, off } = this.data;
    const lead = off ?? "trouble that shows only across runs: the open ones first, then the latest";
    return h(
      "div.list.stack",
      { "data-key": "incidents" },
      h("h1", "Incidents"),
      h("p.soft", `${sentence(lead)}.`),
      h("section.cards.stack", incidents.map(foldedIncident)),
      h("p.soft", total > incidents.length && `${number(incidents.length)} of `, counted(total, "incident")),
    );
  }
}
