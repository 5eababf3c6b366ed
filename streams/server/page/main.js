/** Keeps the view that the URL names up to date, and hands it what the person does. */

import { ApiError, get } from "./api.js";
import { askForToken } from "./dialogs.js";
import { h, render } from "./dom.js";
import { focusStop, keepingFocus, stops } from "./focus.js";
import { showHealth } from "./health.js";
import { IncidentsView, IncidentView } from "./incident.js";
import { listenForKeys } from "./keys.js";
import { ListView } from "./list.js";
import { MutesView } from "./mutes.js";
import { followLinks, query } from "./place.js";
import { offerRemedy } from "./remedy.js";
import { RunView } from "./run.js";
import { TrendsView } from "./trends.js";
import { number, sentence, setServerTime } from "./words.js";

/** By the address's `view`. Each has a link in the header, with a count from the server's status. */
const VIEWS = new Map([
  [
    "incidents",
    {
      title: "Incidents",
      View: IncidentsView,
      count: ({ incident_counts: of }) => of.critical + of.warning + of.muted,
    },
  ],
  ["trends", { title: "Trends", View: TrendsView }],
  ["mutes", { title: "Mutes", View: MutesView, count: ({ mutes }) => mutes }],
]);
const POLL_MS = 1000;
const HIDDEN_POLL_MS = 10_000; // for the tab's title and icon
const main = document.getElementById("main");
const health = { status: null, failure: null };
const list = new ListView();
let view, refusal, timer;
let latestRound = 0;

const ACTIONS = {
  theme() {
    const isDark = (localStorage.getItem("theme") ?? systemTheme()) === "dark";
    const theme = isDark ? "light" : "dark";
    if (theme === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    applyTheme();
  },
  keys: () => document.getElementById("keys").showModal(),
  remedy: (button) => offerRemedy(JSON.parse(button.value)),
  cancel: (button) => button.closest("dialog").close(),
};

function systemTheme() {
  return matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function draw() {
  const notice = (text) => h("div.empty", h("h1", sentence(text)), h("a.back", { href: "./" }, "All runs"));
  keepingFocus(() => {
    if (refusal) render(main, notice(refusal));
    else if (view.data || view === list) render(main, view.draw(health));
    else render(main, health.failure && notice(`cannot show ${view.subject ?? "this"} just now`));
  });
  const link = (href, isCurrent, ...text) => h("a", { href, "aria-current": isCurrent && "page" }, text);
  render(
    document.getElementById("views"),
    link("./", view === list, "Runs"),
    [...VIEWS].map(([name, { title, View, count }]) => {
      const some = health.status && count?.(health.status);
      return link(
        `?view=${name}`,
        view instanceof View,
        title,
        some > 0 && [" ", h("span.tag", number(some))],
      );
    }),
  );
}

async function refresh() {
  const round = ++latestRound;
  clearTimeout(timer);
  const [status, data] = await Promise.allSettled([get("status"), view.load()]);
  if (round !== latestRound) return; // the person has moved on
  const error = status.reason ?? data.reason;
  const isRefusal = !status.reason && error instanceof ApiError && [400, 404].includes(error.status);
  refusal = isRefusal ? error.message : null;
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
  if (needsToken && !document.querySelector("#token[open]")) askForToken().then(refresh);
}

function viewOf(address) {
  if (address.has("run")) return new RunView(address.get("run"));
  if (address.has("incident")) return new IncidentView(address.get("incident"));
  const named = VIEWS.get(address.get("view"));
  return named ? new named.View() : list;
}

/** What was shown goes at once: it must not stay under the new address, however long the answer takes. */
async function arrive() {
  const left = view;
  view = viewOf(query());
  refusal = null;
  list.arrive();
  draw();
  const came = view;
  await refresh();
  if (came !== view) return;
  if (left !== view || query().has("after")) scrollTo(0, 0);
  if (left && left !== view) {
    const cameFrom = stops().find(({ dataset }) => (dataset.run ?? dataset.incident) === left.subject);
    focusStop(cameFrom, { preventScroll: !cameFrom });
  }
}

function act(event) {
  const control = event.target.closest("[data-action]");
  if (control && control.matches("input, select") === (event.type === "input"))
    perform(control.dataset.action, control);
}

async function perform(action, control) {
  if (action in ACTIONS) return ACTIONS[action](control);
  const pending = view[action](control);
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
