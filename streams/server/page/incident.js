/** One incident, and the list of all. */

import { get } from "./api.js";
import { h } from "./dom.js";
import { allRunsLink, foldedIncident, incidentCard } from "./incidents.js";
import { badge, facts, leadingVerdict, panel } from "./parts.js";
import { listLink, runLink } from "./place.js";
import { runTable } from "./rows.js";
import { historyPanel } from "./verdicts.js";
import { View } from "./view.js";
import { counted, dollars, number, reason, sentence } from "./words.js";

const TREE_CHECKS = ["chain", "children"];
const DEEPEST_INDENT = 8;

export class IncidentView extends View {
  constructor(id) {
    super();
    this.subject = id;
  }

  load() {
    return get("incident", { id: this.subject });
  }

  runs() {
    return this.data.runs;
  }

  incidents() {
    return [this.data];
  }

  draw() {
    const incident = this.data;
    const { id, check, group, runs, total_runs, evidence, state } = incident;
    const note =
      total_runs > runs.length
        ? [`the ${number(runs.length)} worst. `, allRunsLink(incident)]
        : allRunsLink(incident);
    return h(
      "article.detail",
      { "data-key": id, "data-incident": state !== "closed" && id },
      h("a.back", { href: listLink() }, "All runs"),
      h(
        "header.heading",
        h("div.title", h("h1", group), h("span.tag", check)),
        facts([
          ["State", state === "closed" ? `Over; was ${incident.raised_as}` : "Open"],
          evidence.runs > 0 && ["Runs concerned", number(evidence.runs)],
          evidence.error_class && ["Error", evidence.error_class],
          evidence.tokens > 0 && ["Tokens", number(evidence.tokens)],
          evidence.usd > 0 && ["Spent", dollars(evidence.usd)],
          incident.run_id && ["Open first", h("a", { href: runLink(incident.run_id) }, incident.run_id)],
        ]),
      ),
      incidentCard(incident, { linked: false }),
      h(
        "div.columns",
        h(
          "div",
          runs.length > 0 &&
            panel("Runs", note, TREE_CHECKS.includes(check) ? tree(runs) : runTable(runs, this)),
        ),
        h("div", historyPanel(incident, this.shorten)),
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
  return h(
    "ul.tree",
    [...roots, ...inOrder].map((run) => branch(run, 0)),
  );
}

function member(run, depth) {
  const leading = leadingVerdict(run);
  return h(
    "div.member",
    { "data-stop": true, "data-run": run.run_id },
    h(
      "p.what",
      h("a.name", { href: runLink(run.run_id) }, run.run_id),
      run.agent && h("span.tag", run.agent),
      depth > DEEPEST_INDENT && h("span.tag", `generation ${depth}`),
      leading && badge(leading.verdict, leading.severity),
    ),
    leading && h("p.why", reason(leading)),
  );
}

export class IncidentsView extends View {
  subject = "Incidents";

  load() {
    return get("incidents", { state: "all", limit: 200 });
  }

  runs() {
    return this.data.incidents.flatMap((incident) => incident.runs);
  }

  incidents() {
    return this.data.incidents;
  }

  draw() {
    const { incidents, total, off } = this.data;
    return h(
      "div.list",
      { "data-key": "incidents" },
      h("h1", "Incidents"),
      h(
        "p.lead",
        off
          ? `${sentence(off)}.`
          : "Trouble that shows only across runs: the open ones first, then the latest.",
      ),
      h(
        "section.incidents",
        incidents.map((incident) => foldedIncident(incident, this)),
      ),
      h("p.lead", total > incidents.length && `${number(incidents.length)} of `, counted(total, "incident")),
    );
  }
}
