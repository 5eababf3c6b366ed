/** The small pieces that the list and a run's view share. */

import { h } from "./dom.js";
import { filtersWith, listLink } from "./place.js";
import { ago } from "./words.js";

const TAGS_SHOWN = 4;

export function isAlarm({ severity }) {
  return severity === "warning" || severity === "critical";
}

/** Each severity has a shape as well as a colour. */
export function badge(text, severity) {
  return h(`span.badge.${severity}`, { title: severity }, h("span.unseen", `${severity}: `), text);
}

/** In a run with no trouble, the worst verdict is often only "no deadline", which says little. */
export function leadingVerdict({ verdicts, ended }) {
  const of = (check) => verdicts.find((verdict) => verdict.check === check);
  return verdicts.find(isAlarm) ?? of(ended ? "stop" : "loop") ?? verdicts[0];
}

export function nextAction({ next_action }) {
  return next_action !== "Nothing to do." && h("p.next", next_action);
}

export function muteNote({ mute }) {
  return mute && h("span.tag", `muted by ${mute.by ?? "someone"}, ends `, ago(mute.until));
}

/** A standing mute covers more than this one, so it is ended in the list of mutes. */
export function muteButton({ mute }, kind, target) {
  if (mute?.covers && !mute.covers.group) return h("a.button", { href: "?view=mutes" }, "See its mute");
  return h(
    "button",
    { "data-action": `${mute ? "unmute" : "mute"}${kind}`, ...target },
    mute ? "Unmute" : "Mute",
  );
}

/** Its agent, task class and labels, each a link that narrows the list to the runs that share it. */
export function tags(run, view, attributes = {}) {
  const labels = Object.entries(run.labels).map(([key, value]) => ["label", `${key}=${value}`]);
  const all = [["agent", run.agent], ["task_class", run.task_class], ...labels]
    .filter(([, value]) => value)
    .map(([name, value]) => {
      const title = `${name.replace("_", " ")}: ${value}`;
      return h(`a.tag.${name}`, { href: listLink(filtersWith(name, value)), title, ...attributes }, value);
    });
  const key = `tags of ${run.run_id}`;
  if (all.length <= TAGS_SHOWN + 1) return all;
  if (view.isExpanded(key)) return [all, view.toggle(key, "fewer", "tag")];
  return [all.slice(0, TAGS_SHOWN), view.toggle(key, `+${all.length - TAGS_SHOWN} more`, "tag")];
}

export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** The foot of a panel whose history comes in pages. `name` is the API's parameter. */
export function pages(name, older, isOnOlder, note) {
  const button = (value, text) =>
    h("button", { "data-action": "turnTo", "data-key": text, name, value }, text);
  const parts = [
    note && h("p", note),
    isOnOlder && button("", "Latest"),
    older !== null && button(older, "Older"),
  ];
  return parts.some(Boolean) && h("footer.pages", parts);
}

export function panel(name, note, ...content) {
  return h(
    "section.panel",
    { "data-key": name, "aria-label": name },
    h("header", h("h2", name), note && h("p", note)),
    content,
  );
}
