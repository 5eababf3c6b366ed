/** What people have done: the mutes in force, and the record of every action. */

import { actsOn, remedyButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { deed, link, listPanel, pages, runName, shorten } from "./parts.js";
import { incidentLink } from "./place.js";
import { ago, clockTime, counted, number } from "./words.js";

const FEEDBACK = { real: "A real alarm. ", false_alarm: "A false alarm. " };
const SUBJECTS_SHOWN = 3;
const DEEDS = {
  mute: () => "muted",
  unmute: ({ whose }) => (whose?.length ? `ended ${[whose].flat().join(" and ")}'s mute of` : "unmuted"),
  resolution: ({ check }) => (check ? `resolved ${check} of` : "resolved"),
  mark: () => "marked an alarm of",
  order: ({ action }) => (action === "stop" ? "asked to stop" : "sent a note to"),
  policy: ({ policy, live }) => `applied the policy ${policy}${live ? ", to live runs too" : ""}`,
};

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
      h("header.heading", title, deed("button.primary", "standingMute", "New standing mute")),
      h("p.soft", "Nobody is notified of what a mute covers. A standing mute covers future runs too."),
      ["Standing", "Incidents", "Runs"].map((kind) => listPanel(kind, null, [kinds[kind] ?? []], muteItem)),
      total > mutes.length && h("p.soft", `${number(total - mutes.length)} more runs are muted.`),
    );
  }
}

function muteItem(mute) {
  const { id, run_id, covers } = mute;
  const words = h("p.what.row", run_id ? runName(run_id) : covered(covers));
  const name = [...words.children].map((part) => part.textContent).join(", ");
  return h(
    "li.mute",
    { "data-key": id, "data-stop": run_id ?? true, ...actsOn({ name, mute }) },
    words,
    h("p", `by ${mute.by ?? "someone"}, ends `, ago(mute.until)),
    deed("button", "unmute", "Unmute"),
  );
}

function covered({ check, group, labels = {}, ...named }) {
  if (group) return incidentName(`${check}:${group}`);
  const conditions = [
    ...Object.entries(named),
    ...Object.entries(labels).map((pair) => ["label", pair.join("=")]),
  ];
  return conditions.map(([name, value]) => h("span", `${name} `, h("strong", value)));
}

function incidentName(id) {
  return link("a.name", incidentLink({ id }), id.replace(":", " "));
}

export class ActionsView {
  subject = "Actions";
  #before = "";

  load() {
    return get("actions", this.#before && { before: this.#before });
  }

  turnTo({ value }) {
    this.#before = value;
    return true;
  }

  draw() {
    const { actions, next } = this.data;
    const foot = pages("before", next, Boolean(this.#before));
    return h(
      "div.list.stack",
      { "data-key": "actions" },
      h("h1", actions.length ? "Who did what" : "Nobody has acted yet"),
      h("p.soft", "Every mute, unmute, resolution, order and change of policy."),
      listPanel("Actions", "newest first", [actions], actionItem, foot),
    );
  }
}

/** The answer for one run or incident, with what people did to it. */
export async function withActions(answer, about) {
  const [data, { actions }] = await Promise.all([answer, get("actions", about)]);
  return { ...data, actions };
}

export function actionsPanel({ actions }) {
  return listPanel("Who did what", "newest first", shorten("actions", actions, 4), actionItem);
}

function actionItem({ id, at, by, kind, runs, incidents, details }) {
  const { covers, until, feedback, check } = details;
  const subjects = [
    ...runs.slice(0, SUBJECTS_SHOWN).map(runName),
    ...incidents.slice(0, SUBJECTS_SHOWN).map(incidentName),
  ];
  const more = runs.length + incidents.length - subjects.length;
  const what = [
    subjects,
    more > 0 && h("span", `and ${number(more)} more`),
    covers && !subjects.length && covered(covers),
  ];
  return h(
    "li",
    { "data-key": id },
    h(
      "p.what.row",
      h("span.check", by ?? "Someone"),
      h("span", DEEDS[kind]?.(details) ?? kind),
      what,
      clockTime(at),
    ),
    kind === "mute" && until && h("p", "until ", clockTime(until)),
    remark(details),
    kind === "mark" && feedback === "false_alarm" && remedyButton({ runs, incidents, check }),
  );
}

export function remark({ feedback, note }) {
  return Boolean(feedback || note) && h("p", FEEDBACK[feedback], note && h("q", note));
}
