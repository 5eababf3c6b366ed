/** Asks a person for what a filter or an action needs. Each question has a dialog of its own. */

import { get, setToken } from "./api.js";
import { h, render, visible } from "./dom.js";
import { counted, sentence } from "./words.js";

const TOAST_MS = 5000;
const FOUND_SHOWN = 50;
const TOKEN_REFUSALS = {
  401: "that is not this server's token",
  403: "that token is for agents to send events with, and cannot open this page",
};
let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  render(element, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(element), TOAST_MS);
}

/** `buttons` follow the one that closes it. */
export function show(title, content, { closer = "Close", buttons, kind = "" } = {}) {
  const close = closer && h("button", { type: "button", "data-action": "close" }, closer);
  const form = h("form.stack", h("h2", title), content, h("footer.row", close, buttons));
  const dialog = h(`dialog.${kind}`, { "aria-label": visible(title) }, form);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to what `submit` gives, or to false if it is cancelled. It stays open while `submit` fails. */
export function ask(title, content, verb, submit, closer = "Cancel") {
  const [error, button] = [h("p.error", { role: "alert" }), h("button.primary", verb)];
  const dialog = show(title, [content, error], { closer, buttons: button });
  let result = false;
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      result = await submit(Object.fromEntries(new FormData(event.target)), event.submitter);
      dialog.close();
    } catch (failure) {
      render(error, `${sentence(failure.message)}.`);
      if (!dialog.open) toast(`${title}: ${failure.message}.`);
    }
    button.disabled = false;
  };
  return new Promise((settle) => dialog.addEventListener("close", () => settle(result)));
}

export function field(label, name, attributes = {}) {
  return h("label", label, h("input", { name, autocomplete: "off", ...attributes }));
}

/** Searches a filter's values, and resolves to the one that is chosen. */
export function findValue(name, title) {
  const [label, list] = [field("Containing", "text"), h("ul.found")];
  const input = label.lastChild;
  const item = ({ value, runs }) =>
    h("li", { "data-key": value }, h("button.plain", { value }, `${value} (${counted(runs, "run")})`));
  const search = async () => {
    const asked = input.value;
    const found = (await get("filters", { q: asked, limit: FOUND_SHOWN + 1 }))[name];
    const rest = found.length > FOUND_SHOWN && h("li", "Type more to see the rest.");
    if (asked === input.value) render(list, found.slice(0, FOUND_SHOWN).map(item), rest);
  };
  input.oninput = () => search().catch((error) => render(list, h("li", sentence(error.message))));
  input.oninput();
  return ask(`Find a ${title}`, [label, list], "Take the first", async (_, pressed) => {
    await search();
    // Enter presses the first button, which may be left from before the last key.
    const isClick = pressed?.value && document.activeElement !== input;
    const chosen = isClick ? pressed.value : list.querySelector("button")?.value;
    if (!chosen) throw new Error("no run has such a value");
    return chosen;
  });
}

/** Resolves to the filters `since` and `until`. */
export function timeSpan({ inUtc = false } = {}) {
  const time = { type: "datetime-local" };
  const content = [field("From", "since", time), field("To", "until", time)];
  return ask(`Runs between two times${inUtc ? ", in UTC" : ""}`, content, "Filter", (fields) => {
    if (fields.until && fields.until < fields.since) throw new Error("the end comes before the start");
    const given = Object.entries(fields).filter(([, value]) => value);
    return given.map(([name, value]) => [name, new Date(inUtc ? `${value}Z` : value).toISOString()]);
  });
}

export function askForToken() {
  const where = [
    "Whoever runs it has it, as ",
    h("code", "RUNVITALS_TOKEN"),
    ". It is kept until you close this tab.",
  ];
  const content = [
    h("p", "Paste the access token that this server was started with. ", where),
    field("Token", "token", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" }),
  ];
  const submit = ({ token }) => {
    setToken(token.trim());
    return get("status").catch((error) => {
      throw new Error(TOKEN_REFUSALS[error.status] ?? error.message);
    });
  };
  return ask("This server needs a token", content, "Continue", submit, null);
}
