/**
 * Keeps the view that the URL names up to date, and hands it what the person does.
 *
 * A view has `load()`, whose answer becomes its `data`; `draw(health)`; and perhaps a `subject`.
 */

import { mark, mute, offerRemedy, order, resolve, standingMute, unmute } from "./actions.js";
import { get, mayAct, me } from "./api.js";
import { askForToken } from "./dialogs.js";
import { h, render } from "./dom.js";
import { showHealth } from "./health.js";
import { IncidentsView, IncidentView } from "./incidents.js";
import { focusStop, forgetPlace, keepingFocus, listenForKeys, listKeys, stops } from "./keyboard.js";
import { ListView } from "./list.js";
import { expand, link } from "./parts.js";
import { followLinks, query } from "./place.js";
import { ActionsView, MutesView } from "./record.js";
import { RunView } from "./run.js";
import { TrendsView } from "./trends.js";
import { number, sentence, setServerTime, sum } from "./words.js";

/** By the address's `view`. Each has a link in the header, with a count from the server's status. */
const VIEWS = new Map([
  ["incidents", { View: IncidentsView, count: (status) => sum(status.incident_counts) }],
  ["trends", { View: TrendsView }],
  ["mutes", { View: MutesView, count: (status) => status.mutes }],
  ["actions", { View: ActionsView }],
]);
const POLL_MS = 1000;
const HIDDEN_POLL_MS = 10_000; // for the tab's title and icon
const main = document.getElementById("main");
const health = { status: null, failure: null };
const list = new ListView();
let view, refusal, timer, tokenAsked;
let latestRound = 0;

/** One that resolves to a true value has changed what the server would answer. */
const ACTIONS = {
  theme() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
    if (theme === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    applyTheme();
  },
  keys: listKeys,
  expand,
  close: (button) => button.closest("dialog").close(),
  remedy: (button) => offerRemedy(JSON.parse(button.value)),
  resolve: (control) => onTarget(resolve, control),
  mute: (control) => onTarget(mute, control),
  unmute: (control) => onTarget(unmute, control),
  mark: (control) => onTarget(mark, control),
  stop: (control) => onTarget(order.bind(null, "stop"), control),
  note: (control) => onTarget(order.bind(null, "note"), control),
  standingMute,
};

function onTarget(act, control) {
  if (!mayAct()) return false;
  if (control?.closest(".bulk")) return list.onSelection(act);
  const target = control?.closest("[data-target]")?.dataset.target;
  return target && act(JSON.parse(target), (view.shown ?? view.data).as_of);
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function draw() {
  const notice = (text) => h("div.empty.stack", h("h1", sentence(text)), link("a.back", "./", "All runs"));
  keepingFocus(() => {
    if (refusal) render(main, notice(refusal));
    else if (view.data || view === list) render(main, view.draw(health));
    else render(main, health.failure && notice(`cannot show ${view.subject ?? "this"} just now`));
  });
  const tab = (href, isCurrent, ...text) => h("a", { href, "aria-current": isCurrent && "page" }, text);
  const tabs = [...VIEWS].map(([name, { View, count }]) => {
    const some = health.status && count?.(health.status);
    return tab(
      `?view=${name}`,
      view instanceof View,
      sentence(name),
      some > 0 && [" ", h("span.tag", number(some))],
    );
  });
  render(document.getElementById("me"), me.name && h("span.tag", `${me.name}, ${me.role}`));
  render(document.getElementById("views"), tab("./", view === list, "Runs"), tabs);
}

async function refresh() {
  const round = ++latestRound;
  clearTimeout(timer);
  const [status, who, data] = await Promise.allSettled([get("status"), get("me"), view.load()]);
  if (round !== latestRound) return; // the person has moved on
  const error = status.reason ?? who.reason ?? data.reason;
  const isRefusal = !status.reason && [400, 404].includes(error?.status);
  refusal = isRefusal ? error.message : null;
  Object.assign(me, who.value);
  health.failure = error && !isRefusal ? error.message : null;
  if (!health.failure) {
    health.status = status.value;
    setServerTime(status.value.now);
    view.data = data.value;
  }
  const needsToken = error?.status === 401 || error?.status === 403;
  if (needsToken) [health.failure, view.data] = ["a token is needed", null];
  if (needsToken && view === list) list.arrive();
  document.body.classList.toggle("locked", needsToken);
  health.isShowing = Boolean(view.data);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  try {
    draw();
  } catch (bug) {
    health.failure = "the page could not be drawn";
    reportError(bug);
  }
  showHealth(health, view.subject);
  if (needsToken && !tokenAsked) {
    tokenAsked = true;
    await askForToken();
    tokenAsked = false;
    refresh();
  }
}

function viewOf(address) {
  if (address.has("run")) return new RunView(address.get("run"));
  if (address.has("incident")) return new IncidentView(address.get("incident"), address.get("episode"));
  const named = VIEWS.get(address.get("view"));
  return named ? new named.View() : list;
}

/** What was shown goes at once: it must not stay under the new address, however long the answer takes. */
async function arrive() {
  const left = view;
  view = viewOf(query());
  refusal = null;
  list.arrive();
  if (left !== view) forgetPlace();
  draw();
  const came = view;
  await refresh();
  if (came !== view) return;
  const scrolled = history.state?.scrollY;
  if (scrolled || left !== view || query().has("after")) scrollTo(0, scrolled ?? 0);
  if (left && left !== view) {
    const cameFrom = stops().find(({ dataset }) => dataset.stop === left.subject);
    focusStop(cameFrom, { preventScroll: !cameFrom });
  }
}

function act(event) {
  const control = event.target.closest("[data-action]");
  if (!control || control.matches("input, select") !== (event.type === "input")) return;
  // The second click of two would land on whatever has taken the first one's place.
  if (!control.dataset.action.endsWith("mute") || event.detail < 2) perform(control.dataset.action, control);
}

async function perform(action, control) {
  const pending = action in ACTIONS ? ACTIONS[action](control) : view[action](control);
  draw();
  if (await pending) refresh();
}

addEventListener("click", act);
addEventListener("input", act);
addEventListener("popstate", arrive);
document.addEventListener("visibilitychange", refresh);
applyTheme();
followLinks();
listenForKeys(perform);
arrive();
