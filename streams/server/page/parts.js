/** The small pieces that the views share. */

import { mayAct } from "./api.js";
import { h } from "./dom.js";
import { filtersWith, listLink, query, runLink } from "./place.js";
import { ago, number } from "./words.js";

const TAGS_SHOWN = 4;
const NOT_JUDGED = {
  verdict: "not judged",
  severity: "info",
  reason: "most of its calls came with no arguments or no result, so a loop would go unseen",
  reason_now: null,
};
const expanded = new Set();

/** A click calls the view's method of this name, or else one of main.js's actions. */
export function action(selector, name, text, attributes = {}) {
  return h(selector, { "data-action": name, "data-key": name, ...attributes }, text);
}

/** One that changes something, and so is not shown to a person who may only read. */
export function deed(...description) {
  return mayAct() && action(...description);
}

/** To the trace, the logs or whatever else the server was told of. */
export function linksOut({ links }) {
  const outside = { target: "_blank", rel: "noreferrer" };
  return links.map(({ name, url }) => h("a.button.out", { href: url, "data-key": name, ...outside }, name));
}

export function link(selector, href, ...text) {
  return h(selector, { href }, text);
}

export function runName(runId) {
  return link("a.name", runLink(runId), runId);
}

export function options(values, chosen, spell = String) {
  return values.map((value) => h("option", { value, selected: value === chosen }, spell(value)));
}

/** What is unfolded in one run's view stays folded in another's. */
function foldKey(name) {
  return `${query().get("run") ?? query().get("incident")} ${name}`;
}

export function isExpanded(name) {
  return expanded.has(foldKey(name));
}

export function expand({ name }) {
  if (!expanded.delete(foldKey(name))) expanded.add(foldKey(name));
}

export function toggle(name, text, kind = "expand") {
  const attributes = { "data-key": name, name, "aria-expanded": `${isExpanded(name)}` };
  return action(`button.plain.${kind}`, "expand", text, attributes);
}

/** The first `limit` of a long list, and the button that shows the rest. */
export function shorten(name, items, limit) {
  if (items.length <= limit + 2) return [items, null];
  if (isExpanded(name)) return [items, toggle(name, "Show fewer")];
  return [items.slice(0, limit), toggle(name, `Show ${number(items.length)} ${name}`)];
}

export function isAlarm({ severity }) {
  return severity === "warning" || severity === "critical";
}

/** Each severity has a shape as well as a colour. */
export function badge(text, severity) {
  return h(`span.badge.${severity}`, { title: severity }, h("span.unseen", `${severity}: `), text);
}

/** Green is only for what is known to be well. */
export function verdictBadge({ verdict, severity, goes_on, inferred }) {
  const own = goes_on ? badge("resolved, and still going on", "info") : badge(verdict, severity);
  return [
    own,
    inferred && h("span.tag", { title: "Told from the calls; the agent did not declare it" }, "inferred"),
  ];
}

/** In a run with no trouble, the worst verdict is often only "no deadline", which says little. */
export function leadingVerdict({ verdicts, ended, not_judged, advice }) {
  const of = (check) => verdicts.find((verdict) => verdict.check === check);
  const usual = of(ended ? "stop" : "loop") ?? verdicts[0];
  const quiet = not_judged && usual ? { ...usual, ...NOT_JUDGED, next_action: advice } : usual;
  return verdicts.find(isAlarm) ?? verdicts.find((verdict) => verdict.goes_on) ?? quiet;
}

export function nextAction({ next_action }) {
  return Boolean(next_action) && next_action !== "Nothing to do." && h("p.next.soft", next_action);
}

export function muteNote({ mute }) {
  return mute && h("span.tag", `muted by ${mute.by ?? "someone"}, ends `, ago(mute.until));
}

/** A standing mute covers more than this one, so it is ended in the list of mutes. */
export function muteButton({ mute }) {
  if (mute?.covers && !mute.covers.group) return link("a.button", "?view=mutes", "See its mute");
  return deed("button", mute ? "unmute" : "mute", mute ? "Unmute" : "Mute", { "data-key": "mute" });
}

/** Its agent, task class and labels, each a link that narrows the list to the runs that share it. */
export function tags(run, attributes = {}) {
  const labels = Object.entries(run.labels).map(([key, value]) => ["label", `${key}=${value}`]);
  const all = [["agent", run.agent], ["task_class", run.task_class], ...labels]
    .filter(([, value]) => value)
    .map(([name, value]) => {
      const title = `${name.replace("_", " ")}: ${value}`;
      return h(`a.tag.${name}`, { href: listLink(filtersWith(name, value)), title, ...attributes }, value);
    });
  const key = `tags of ${run.run_id}`;
  if (all.length <= TAGS_SHOWN + 1) return all;
  if (isExpanded(key)) return [all, toggle(key, "fewer", "tag")];
  return [all.slice(0, TAGS_SHOWN), toggle(key, `+${all.length - TAGS_SHOWN} more`, "tag")];
}

export function facts(pairs) {
  const shown = pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value)));
  return h("dl.facts.row", shown);
}

export function table(selector, head, rows) {
  return h(selector, h("thead", h("tr", head)), h("tbody", rows));
}

export function panel(name, note, ...content) {
  const header = h("header.row", h("h2", name), note && h("p.soft", note));
  return h("section.panel", { "data-key": name, "aria-label": name }, header, content);
}

/** Nothing, if it has no items. */
export function listPanel(name, note, [items, more], draw, foot) {
  return items.length > 0 && panel(name, note, h("ul.items", items.map(draw)), more, foot);
}

/** The foot of a panel whose history comes in pages. `name` is the API's parameter. */
export function pages(name, older, isOnOlder, note) {
  const button = (value, text) => action("button", "turnTo", text, { "data-key": text, name, value });
  const parts = [note && h("p", note), isOnOlder && button("", "Latest"), older && button(older, "Older")];
  return parts.some(Boolean) && h("footer.pages.row.soft", parts.filter(Boolean));
}
