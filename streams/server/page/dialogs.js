/** Asks a person for what an action or a filter needs, and for the token. */

import { get, post, setToken } from "./api.js";
import { h, render } from "./dom.js";
import { offerRemedy } from "./remedy.js";
import { counted, sentence } from "./words.js";

const TOAST_MS = 5000;
const FOUND_SHOWN = 50;
const TOKEN_REFUSALS = {
  401: "that is not this server's token",
  403: "that token is for agents to send events with, and cannot open this page",
};
let toastTimer;

/** `selection` is the API's. Each of these resolves to whether it was done. */
export async function resolve(what, selection) {
  let wasFalse = false;
  const isDone = await ask("resolve", `Resolve ${what}`, async ({ by, note, feedback }) => {
    const done = await post("resolutions", { ...selection, by, note: note.trim(), feedback });
    if (!done.verdicts && !done.incidents) toast("Nothing was resolved: it has changed since you looked.");
    else toast(`Resolved ${done.verdicts ? `${counted(done.verdicts, "verdict")} in ` : ""}${tally(done)}.`);
    wasFalse = feedback === "false_alarm" && (done.verdicts || done.incidents) > 0;
  });
  if (wasFalse) offerRemedy(selection);
  return isDone;
}

export function mute(what, selection) {
  return ask("mute", `Mute ${what}`, async ({ by, for_s }) => {
    toast(`Muted ${tally(await post("mutes", { ...selection, by, for_s: Number(for_s) }))}.`);
  });
}

export function standingMute() {
  const suggest = ([name, choices]) =>
    h(
      "datalist",
      { id: `known-${name}` },
      choices.map(({ value }) => h("option", { value })),
    );
  get("filters").then(
    (known) => render(document.querySelector("#standing .known"), Object.entries(known).map(suggest)),
    () => {}, // they are only suggestions
  );
  return ask("standing", null, async ({ by, for_s, label, ...named }) => {
    const given = Object.entries(named).map(([name, value]) => [name, value.trim()]);
    const matching = Object.fromEntries(given.filter(([, value]) => value));
    const [key, ...value] = label.split("=");
    if (label) matching.labels = { [key.trim()]: value.join("=").trim() };
    if (!Object.keys(matching).length) throw new Error("fill in an agent, a tool, a verdict or a label");
    toast(`Muted ${tally(await post("mutes", { matching, by, for_s: Number(for_s) }))}.`);
  });
}

function tally({ runs, incidents, standing }) {
  if (standing) return "all that matches";
  return runs === undefined ? counted(incidents, "incident") : counted(runs, "run");
}

/** Searches a filter's values, and resolves to the one that is chosen. */
export async function findValue(name, title) {
  const { text } = document.querySelector("#find form").elements;
  const list = document.querySelector("#find .found");
  let chosen;
  const search = async () => {
    const asked = text.value;
    const found = (await get("filters", { q: asked, limit: FOUND_SHOWN + 1 }))[name];
    if (asked !== text.value) return;
    const item = ({ value, runs }) =>
      h("li", { "data-key": value }, h("button.plain", { value }, `${value} (${counted(runs, "run")})`));
    render(
      list,
      found.slice(0, FOUND_SHOWN).map(item),
      found.length > FOUND_SHOWN && h("li", "Type more to see the rest."),
    );
  };
  text.oninput = () => search().catch((error) => render(list, h("li", sentence(error.message))));
  const asking = ask("find", `Find a ${title}`, async (_, pressed) => {
    await search();
    // Enter presses the first button, which may be left from before the last key.
    const isClick = pressed?.value && document.activeElement !== text;
    chosen = isClick ? pressed.value : list.querySelector("button")?.value;
    if (!chosen) throw new Error("no run has such a value");
  });
  text.oninput();
  return (await asking) && chosen;
}

/** Resolves to the filters `since` and `until`. */
export async function timeSpan() {
  let span;
  const asking = ask("span", null, (fields) => {
    if (fields.until && fields.until < fields.since) throw new Error("the end comes before the start");
    const given = Object.entries(fields).filter(([, value]) => value);
    span = given.map(([name, value]) => [name, new Date(value).toISOString()]);
  });
  return (await asking) && span;
}

export async function unmute(selection) {
  try {
    const done = await post("mutes", {
      ...selection,
      by: localStorage.getItem("by") ?? "the page",
      for_s: 0,
    });
    toast(`Unmuted ${tally(done)}.`);
    return true;
  } catch (error) {
    toast(`Not unmuted: ${error.message}.`);
    return false;
  }
}

export function askForToken() {
  return ask("token", null, async ({ token }) => {
    setToken(token.trim());
    await get("status").catch((error) => {
      throw new Error(TOKEN_REFUSALS[error.status] ?? error.message);
    });
  });
}

export function toast(text) {
  const element = document.getElementById("toast");
  render(element, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(element), TOAST_MS);
}

/** The dialog stays open, with the reason, for as long as `submit` fails. */
function ask(id, title, submit) {
  const dialog = document.getElementById(id);
  const [form, error, button] = ["form", ".error", ".primary"].map((part) => dialog.querySelector(part));
  if (title) render(dialog.querySelector("h2"), title);
  form.reset();
  if (form.elements.by) form.elements.by.value = localStorage.getItem("by") ?? "";
  render(error);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(form));
    if (fields.by) localStorage.setItem("by", fields.by);
    button.disabled = true;
    try {
      await submit(fields, event.submitter);
      dialog.close("done");
    } catch (failure) {
      render(error, `${sentence(failure.message)}.`);
    }
    button.disabled = false;
  };
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((closed) => {
    dialog.onclose = () => closed(dialog.returnValue === "done");
  });
}
