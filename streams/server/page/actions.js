/**
 * Resolving and muting. Each acts on a target, and resolves to whether it was done.
 *
 * A target has the API's `selection` and its `name` in words. If it can be resolved, it has its `alarms` in
 * words too, and perhaps `only`, which narrows a resolution to one check.
 */

import { get, post } from "./api.js";
import { ask, field, show, toast } from "./dialogs.js";
import { h, render } from "./dom.js";
import { action, isAlarm, options } from "./parts.js";
import { counted, number, sentence } from "./words.js";

const LENGTHS = { 900: "15 minutes", 3600: "1 hour", 14400: "4 hours", 86400: "1 day", 604800: "1 week" };
const STANDING_LENGTHS = { ...LENGTHS, 2592000: "30 days" };
const RESOLVING =
  "This records that a person has dealt with it. The agent is not touched, and a different verdict will still be raised.";
const MUTING =
  "Nobody is notified until the time is up or it is resolved. It is still judged, and stays in sight.";
const STANDING = "It covers the alarms that meet all that you fill in, those of future runs too.";
const REMEDY = "What would have prevented it";
const MOST_REMEDIED = 100;

/** The attributes of an element whose buttons and keys act on `target`. */
export function actsOn(target) {
  return { "data-target": JSON.stringify(target) };
}

/** All of a run's alarms, or just the verdict `one`. */
export function runTarget({ run_id, verdicts, open_verdicts }, one) {
  const alarms = (one ? [one] : verdicts).filter(isAlarm).slice(0, 3);
  const named = alarms.map(({ verdict, subject }) => (subject ? `${verdict} of ${subject}` : verdict));
  const more = one ? 0 : open_verdicts - named.length;
  return {
    selection: { runs: [run_id] },
    name: run_id,
    alarms: named.length > 0 && `${named.join(", ")}${more ? ` and ${number(more)} more` : ""} in ${run_id}`,
    only: one && { check: one.check, subject: one.subject ?? undefined },
  };
}

export function incidentTarget({ id, verdict, group, state }) {
  const name = `${verdict} of ${group}`;
  return state === "closed" ? {} : { selection: { incidents: [id] }, name, alarms: name };
}

/** `as_of` is from the answer in sight, so that what came since stays open. */
export async function resolve({ selection, alarms, only }, as_of) {
  const choice = (value, text) =>
    h("label.row", h("input", { type: "radio", name: "feedback", value }), text);
  const choices = [choice("real", "Real"), choice("false_alarm", "False alarm")];
  const content = [
    h("p", RESOLVING),
    nameField(),
    h("fieldset.row", h("legend", "Was the alarm right? (optional)"), choices),
    field("Note (optional)", "note", { maxlength: 1000 }),
  ];
  const submit = async ({ by, note, feedback }) => {
    const done = await signed("resolutions", {
      ...selection,
      ...only,
      as_of,
      by,
      note: note.trim(),
      feedback,
    });
    const changed = (done.verdicts ?? done.incidents) > 0;
    if (!changed) toast("Nothing was resolved: it has changed since you looked.");
    else toast(`Resolved ${done.verdicts ? `${counted(done.verdicts, "verdict")} in ` : ""}${tally(done)}.`);
    return { wasFalse: changed && feedback === "false_alarm" };
  };
  const done = alarms && (await ask(`Resolve ${alarms}`, content, "Record resolution", submit));
  if (done?.wasFalse) offerRemedy({ ...selection, check: only?.check });
  return done;
}

export function mute({ selection, name }) {
  const content = [h("p", MUTING), nameField(), lengthField(LENGTHS, "3600")];
  return name && ask(`Mute ${name}`, content, "Mute", (fields) => sendMute(selection, fields));
}

export function standingMute() {
  const condition = (label, name, filter = name, attributes = { maxlength: 256 }) => [
    field(label, name, { list: `known-${filter}`, ...attributes }),
    h("datalist", { id: `known-${filter}`, "data-filter": filter }),
  ];
  const fields = h(
    "div.pair.stack",
    [condition("Agent", "agent"), condition("Tool", "tool"), condition("Verdict", "verdict", "had")],
    condition("Label", "label", "label", { pattern: "[^=]+=.*", placeholder: "key=value" }),
    [nameField(), lengthField(STANDING_LENGTHS, "86400")],
  );
  const suggest = (known) => {
    for (const list of fields.querySelectorAll("datalist"))
      render(list, options(known[list.dataset.filter].map(({ value }) => value)));
  };
  get("filters").then(suggest, () => {}); // they are only suggestions
  return ask("New standing mute", [h("p", STANDING), fields], "Mute", ({ by, for_s, label, ...named }) => {
    const given = Object.entries(named).map(([name, value]) => [name, value.trim()]);
    const matching = Object.fromEntries(given.filter(([, value]) => value));
    const [key, ...value] = label.split("=");
    if (label) matching.labels = { [key.trim()]: value.join("=").trim() };
    if (!Object.keys(matching).length) throw new Error("fill in an agent, a tool, a verdict or a label");
    return sendMute({ matching }, { by, for_s });
  });
}

export function unmute({ selection }) {
  const fields = { by: localStorage.getItem("by") ?? "the page", for_s: 0 };
  return sendMute(selection, fields, post).catch((error) => toast(`Not unmuted: ${error.message}.`));
}

async function sendMute(selection, { by, for_s }, send = signed) {
  const done = await send("mutes", { ...selection, by, for_s: Number(for_s) });
  toast(`${for_s ? "Muted" : "Unmuted"} ${tally(done)}.`);
  return true;
}

/** Remembers the person's name for the next dialog. */
function signed(path, body) {
  localStorage.setItem("by", body.by);
  return post(path, body);
}

function nameField() {
  const rules = { required: true, maxlength: 256, pattern: ".*\\S.*", autocomplete: "name" };
  return field("Your name", "by", { ...rules, value: localStorage.getItem("by") });
}

function lengthField(lengths, usual) {
  const choices = options(Object.keys(lengths), usual, (seconds) => lengths[seconds]);
  return h("label", "For", h("select", { name: "for_s" }, choices));
}

function tally({ runs, incidents, standing }) {
  if (standing) return "all that matches";
  return runs === undefined ? counted(incidents, "incident") : counted(runs, "run");
}

/** For a record of a run's or an incident's history. */
export function remedyButton({ run_id, check, group, evidence }) {
  const value = JSON.stringify(group ? { incidents: [`${check}:${group}`] } : { runs: [run_id], check });
  return evidence.feedback === "false_alarm" && action("button", "remedy", `${REMEDY}?`, { value });
}

/** Offers the smallest change of policy that would have prevented a false alarm. */
export async function offerRemedy({ runs, incidents, check }) {
  const content = h("div.stack", { role: "status" }, h("p", "Trying other policies on stored history…"));
  const dialog = show(REMEDY, content, { kind: "remedy" });
  try {
    const asked = {
      runs: runs?.slice(0, MOST_REMEDIED),
      incidents: incidents?.slice(0, MOST_REMEDIED),
      check,
    };
    const answer = await post("remedies", asked);
    const isCut = (runs ?? incidents).length > MOST_REMEDIED;
    render(
      content,
      answer.found.map(finding),
      !answer.found.length &&
        h("p", "Its events are not all kept here, or are too many. Try runvitals calibrate."),
      isCut && h("p", `Only the first ${MOST_REMEDIED} were looked at.`),
    );
    if (answer.policy) content.append(...offer(answer, dialog.querySelector("footer")));
  } catch (error) {
    render(content, h("p.error", `${sentence(error.message)}.`));
  }
}

function finding({ title, advice, loses_real }) {
  const paragraphs = advice.map((text) => h("p", text));
  return h(`section.${loses_real ? "critical" : "info"}`, h("h3", title), paragraphs);
}

function offer({ policy, from, runs }, footer) {
  const text = h("textarea", { readonly: true, rows: 8, wrap: "off", "aria-label": "The changed policy" });
  text.value = policy;
  const save = h("button.primary", { type: "button" }, "Save as remedied.toml");
  save.onclick = () => {
    // A link that is in no document escapes the page's own handling of links.
    const href = URL.createObjectURL(new Blob([policy], { type: "application/toml" }));
    h("a", { href, download: "remedied.toml" }).click();
    URL.revokeObjectURL(href);
  };
  footer.append(save);
  const url = new URL(".", location.href).href.slice(0, -1);
  return [
    h(
      "p",
      `This is the policy in force, ${from}, so changed. It was tried on ${counted(runs, "stored run")}.`,
    ),
    text,
    h("p", "Nothing changes until you run ", h("code", `runvitals policy apply remedied.toml --url ${url}`)),
  ];
}
