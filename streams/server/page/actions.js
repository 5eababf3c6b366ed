/**
 * Resolving, marking, muting and ordering. Each acts on a target, and resolves to whether it was done.
 *
 * A target has the API's `selection` and its `name` in words. If it can be resolved, it has its `alarms` in
 * words too, and perhaps `only`, which narrows a resolution to one check. If it is muted, it has that `mute`.
 */

import { get, me, post } from "./api.js";
import { ask, field, show, toast } from "./dialogs.js";
import { h, render } from "./dom.js";
import { action, deed, isAlarm, options } from "./parts.js";
import { counted, number, sentence } from "./words.js";

const LENGTHS = { 900: "15 minutes", 3600: "1 hour", 14400: "4 hours", 86400: "1 day", 604800: "1 week" };
const STANDING_LENGTHS = { ...LENGTHS, 2592000: "30 days" };
const RESOLVING =
  "This records that a person has dealt with it. The agent is not touched, and a different verdict will still be raised.";
const MUTING =
  "Nobody is notified until the time is up or it is resolved. It is still judged, and stays in sight.";
const STANDING = "It covers the alarms that meet all that you fill in, those of future runs too.";
const ORDERS = {
  stop: ["Stop", "It stops at its next model call, and never amid an effect."],
  note: ["Send a note to", "The model reads it once, at its next call."],
};
const REMEDY = "What would have prevented it";
const MOST_REMEDIED = 100;

/** The attributes of an element whose buttons and keys act on `target`. */
export function actsOn(target) {
  return { "data-target": JSON.stringify(target) };
}

/** All of a run's alarms, or just the verdict `one`. */
export function runTarget({ run_id, verdicts, open_verdicts, mute, chain }, one) {
  const alarms = (one ? [one] : verdicts).filter(isAlarm).slice(0, 3);
  const named = alarms.map(({ verdict, subject }) => (subject ? `${verdict} of ${subject}` : verdict));
  const more = one ? 0 : open_verdicts - named.length;
  return {
    selection: { runs: [run_id] },
    name: run_id,
    alarms: named.length > 0 && `${named.join(", ")}${more ? ` and ${number(more)} more` : ""} in ${run_id}`,
    only: one && { check: one.check, subject: one.subject ?? undefined },
    mute: mute ?? undefined,
    chain: chain ?? undefined,
  };
}

export function incidentTarget({ id, verdict, group, state, mute }) {
  const name = `${verdict} of ${group}`;
  return state === "closed"
    ? {}
    : { selection: { incidents: [id] }, name, alarms: name, mute: mute ?? undefined };
}

/** `as_of` is from the answer in sight, so that what came since stays open. */
export async function resolve({ selection, alarms, only }, as_of) {
  const content = [h("p", RESOLVING), nameField(), feedbackFields(false)];
  const submit = (fields) => sendResolution({ ...selection, ...only, as_of }, fields);
  const done = alarms && (await ask(`Resolve ${alarms}`, content, "Record resolution", submit));
  if (done?.wasFalse) offerRemedy({ ...selection, check: only?.check });
  return done;
}

/** Says whether the alarm that a record raised was right, even if it is over. It changes no verdict. */
export async function mark({ id, to, about }) {
  const submit = (fields) => sendResolution({ alarms: [id] }, fields);
  const done = await ask(`Mark ${to}`, [nameField(), feedbackFields(true)], "Mark", submit);
  if (done.wasFalse) offerRemedy(about);
  return done;
}

function feedbackFields(required) {
  const choice = (value, text) =>
    h("label.row", h("input", { type: "radio", name: "feedback", value, required }), text);
  const legend = h("legend", "Was the alarm right?", !required && " (optional)");
  return [
    h("fieldset.row", legend, choice("real", "Real"), choice("false_alarm", "False alarm")),
    field("Note (optional)", "note", { maxlength: 1000 }),
  ];
}

async function sendResolution(asked, { by, note, feedback }) {
  const done = await signed("resolutions", { ...asked, by, note: note.trim(), feedback });
  const changed = (done.verdicts ?? done.incidents) > 0;
  if (changed)
    toast(`Resolved ${done.verdicts ? `${counted(done.verdicts, "verdict")} in ` : ""}${tally(done)}.`);
  else if (done.marked)
    toast(asked.alarms ? "Marked." : "It was no longer open. What you said of it is kept.");
  else toast("Nothing was resolved: it has changed since you looked.");
  return { wasFalse: (changed || done.marked > 0) && feedback === "false_alarm" };
}

export function order(kind, { selection, name, chain }) {
  const [verb, effect] = ORDERS[kind];
  const content = [
    h("p", effect, " An order that is not taken up in 10 minutes lapses."),
    nameField(),
    kind === "note" && field("Note", "note", { required: true, maxlength: 1000 }),
    chain &&
      h("label.row", h("input", { type: "checkbox", name: "wholeChain" }), "And the rest of its chain"),
  ];
  return ask(
    `${verb} ${name}`,
    content,
    kind === "stop" ? "Stop" : "Send",
    async ({ wholeChain, ...fields }) => {
      const done = await signed("orders", {
        ...(wholeChain ? { chain } : selection),
        action: kind,
        ...fields,
      });
      const passedOver =
        done.not_remote > 0 ? ` Passed over ${counted(done.not_remote, "run")} that cannot take orders.` : "";
      toast(
        `${done.runs ? `Asked ${counted(done.runs, "run")}.` : "No live run takes the order."}${passedOver}`,
      );
      return true;
    },
  );
}

/** For a live run or chain: its buttons if it takes orders, and else how to get them. */
export function orderButtons(takesOrders) {
  if (takesOrders) return [deed("button", "note", "Send a note"), deed("button.danger", "stop", "Stop")];
  const how = [
    "To stop it from here, give the agent ",
    h("code", "Guard(remote=True)"),
    " or its hook ",
    h("code", "--remote"),
  ];
  return h("small", { "data-key": "how" }, how, ".");
}

export function mute({ selection, name }) {
  const content = [h("p", MUTING), nameField(), lengthField(LENGTHS, "3600")];
  return selection && ask(`Mute ${name}`, content, "Mute", (fields) => sendMute(selection, fields));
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

/** Ends the target's own `mute` and nobody else's or, for a selection, every mute of those runs. */
export function unmute({ selection, name, mute }) {
  const what = mute ? `${mute.by ?? "someone"}'s mute of ${name}` : `the mutes of ${name}`;
  const submit = async ({ by }) => {
    const { ended } = await signed("mutes", { ...(mute ? { ids: [mute.id] } : selection), by, for_s: 0 });
    toast(ended ? `Ended ${mute ? what : counted(ended, "mute")}.` : "No such mute was in force.");
    return true;
  };
  return inMyName(`End ${what}`, "Unmute", submit);
}

/** At once if the person's name is known, and else once they have given it. */
function inMyName(title, verb, submit) {
  const by = me.name ?? localStorage.getItem("by");
  if (!by) return ask(title, nameField(), verb, submit);
  return submit({ by }).catch((error) => toast(`${title}: ${error.message}.`));
}

async function sendMute(selection, { by, for_s }) {
  const { covers, ...done } = await signed("mutes", { ...selection, by, for_s: Number(for_s) });
  const covered = tally(covers ?? done);
  if (covers) toast(`The standing mute covers ${covered || "nothing"} now, and whatever matches later.`);
  else toast(covered ? `Muted ${covered}.` : "Nothing was muted: it has changed since you looked.");
  return true;
}

/** Remembers a typed name for the next dialog. */
function signed(path, body) {
  if (!me.name) localStorage.setItem("by", body.by);
  return post(path, body);
}

function nameField() {
  const rules = { required: true, maxlength: 256, pattern: ".*\\S.*", autocomplete: "name" };
  return !me.name && field("Your name", "by", { ...rules, value: localStorage.getItem("by") });
}

function lengthField(lengths, usual) {
  const choices = options(Object.keys(lengths), usual, (seconds) => lengths[seconds]);
  return h("label", "For", h("select", { name: "for_s" }, choices));
}

function tally({ runs, incidents }) {
  return [runs && counted(runs, "run"), incidents && counted(incidents, "incident")]
    .filter(Boolean)
    .join(" and ");
}

/** `about` has the `runs` or `incidents` of a false alarm, and perhaps its `check`. */
export function remedyButton(about) {
  return action("button", "remedy", `${REMEDY}?`, { value: JSON.stringify(about) });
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
    const isCut = Math.max(runs?.length ?? 0, incidents?.length ?? 0) > MOST_REMEDIED;
    render(
      content,
      answer.found.map(finding),
      !answer.found.length &&
        h("p", "Its events are not all kept here, or are too many. Try runvitals calibrate."),
      isCut && h("p", `Only the first ${MOST_REMEDIED} were looked at.`),
    );
    if (answer.policy) content.append(...offer(answer, dialog));
  } catch (error) {
    render(content, h("p.error", `${sentence(error.message)}.`));
  }
}

function finding({ title, advice, loses_real }) {
  const paragraphs = advice.map((text) => h("p", text));
  return h(`section.${loses_real ? "critical" : "info"}`, h("h3", title), paragraphs);
}

function offer({ policy, from, runs, found }, dialog) {
  const text = h("textarea", { readonly: true, rows: 8, wrap: "off", "aria-label": "The changed policy" });
  text.value = policy;
  const save = h("button", { type: "button" }, "Save as remedied.toml");
  save.onclick = () => {
    // A link that is in no document escapes the page's own handling of links.
    const href = URL.createObjectURL(new Blob([policy], { type: "application/toml" }));
    h("a", { href, download: "remedied.toml" }).click();
    URL.revokeObjectURL(href);
  };
  const apply = h("button.primary", { type: "button" }, "Apply");
  apply.onclick = () => {
    dialog.close();
    inMyName("Apply the change", "Apply", async ({ by }) => {
      const applied = await signed("remedies/apply", { changes: found.flatMap((one) => one.changes), by });
      toast(`The policy in force is now ${applied.policy}.`);
    });
  };
  dialog.querySelector("footer").append(save, me.role === "admin" ? apply : "");
  const url = new URL(".", location.href).href.slice(0, -1);
  return [
    h(
      "p",
      `This is the policy in force, ${from}, so changed. It was tried on ${counted(runs, "stored run")}.`,
    ),
    text,
    h(
      "p",
      "Nothing changes until an admin applies it, here or with ",
      h("code", `runvitals policy apply remedied.toml --url ${url}`),
    ),
  ];
}
