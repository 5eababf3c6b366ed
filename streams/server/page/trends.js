/** Trends: the controls. The server lays out the figures, as it does for `runvitals report --html`. */

import { get } from "./api.js";
import { findValue, timeSpan } from "./dialogs.js";
import { h } from "./dom.js";
import { action, options } from "./parts.js";
import { leaveFor, query } from "./place.js";

const PARAMETERS = ["last", "since", "until", "agent", "label", "compare"];
const SPANS = { "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "14d": "14 days" };
const TIMES = new Intl.DateTimeFormat([], {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
  timeZone: "UTC",
});
// Each answer is a pass over every run, and the page asks every second.
const FRESH_MS = 30_000;

export class TrendsView {
  subject = "Trends";
  #asked = null;

  load() {
    const asked = question();
    if (this.#asked?.question !== asked || Date.now() > this.#asked.at + FRESH_MS) {
      const answer = get("trends/page", asked).then((data) => ({ ...data, question: asked }));
      answer.catch(() => {
        this.#asked = null;
      });
      this.#asked = { question: asked, answer, at: Date.now() };
    }
    return this.#asked.answer;
  }

  draw() {
    const { since, until, comparable, body } = this.data;
    const isCurrent = this.data.question === question();
    const span = isCurrent && `${TIMES.formatRange(new Date(since), new Date(until))} UTC`;
    return h(
      "div.stack",
      { "data-key": "trends" },
      h("header", h("h1", "Trends"), h("small", span || "Loading")),
      h("div.trends-controls.row.soft", spans(), narrowedBy(), comparer(comparable)),
      isCurrent && build(body),
    );
  }

  async between() {
    const times = new URLSearchParams((await timeSpan({ inUtc: true })) || []);
    return times.size > 0 && ask({ last: [], since: times.getAll("since"), until: times.getAll("until") });
  }

  async narrow({ name }) {
    const value = await findValue(name, `run's ${name}`);
    return value && ask({ [name]: [...new Set([...query().getAll(name), value])] });
  }

  compareBy({ value: key }) {
    const values = Object.hasOwn(this.data.comparable, key) ? this.data.comparable[key].slice(-2) : [];
    return ask({ compare: values.map((value) => `${key}=${value}`) });
  }

  /** Choosing the other side's value swaps the two. */
  compareWith({ name, value }) {
    const [pair, side] = [query().getAll("compare"), Number(name)];
    return ask({ compare: value === pair[1 - side] ? pair.toReversed() : pair.with(side, value) });
  }
}

/** Unlike following a link, this leaves the controls in place, and the focus in them. */
function ask(changes) {
  leaveFor(linkWith(changes));
  return true;
}

function question() {
  return String(new URLSearchParams(parameters()));
}

function parameters() {
  const pairs = [...query()].filter(([name]) => PARAMETERS.includes(name));
  return query().has("last") || query().has("since") ? pairs : [["last", "24h"], ...pairs];
}

function linkWith(changes) {
  const kept = parameters().filter(([name]) => !Object.hasOwn(changes, name));
  const added = Object.entries(changes).flatMap(([name, values]) => values.map((value) => [name, value]));
  return `?${new URLSearchParams([["view", "trends"], ...kept, ...added])}`;
}

function build(node) {
  if (typeof node === "string") return node;
  const [name, attributes, ...children] = node;
  return h(name, attributes, children.map(build));
}

function spans() {
  const chosen = new URLSearchParams(parameters()).get("last");
  const links = Object.entries(SPANS).map(([last, words]) => {
    const href = linkWith({ last: [last], since: [], until: [] });
    return h(
      `a.button.${last === chosen ? "set" : ""}`,
      { href, "aria-current": last === chosen && "true" },
      words,
    );
  });
  const between = action(chosen ? "button" : "button.set", "between", "Between…");
  return h("nav.row", { "aria-label": "Span" }, links, between);
}

function narrowedBy() {
  const chosen = parameters().filter(([name]) => name === "agent" || name === "label");
  const links = chosen.map(([name, value]) => {
    const others = chosen
      .filter((other) => other[0] === name && other[1] !== value)
      .map(([, other]) => other);
    return h("a.button.set", { href: linkWith({ [name]: others }), title: "Remove" }, `${name}: ${value} ×`);
  });
  const adder = (name, words) => action("button", "narrow", words, { name });
  return h("div.row", { "data-key": "narrow" }, adder("agent", "Agent…"), adder("label", "Label…"), links);
}

function comparer(comparable) {
  const pair = query().getAll("compare");
  const key = pair[0]?.split("=")[0] ?? "";
  const keys = [...new Set(["", key, ...Object.keys(comparable)])];
  const known = Object.hasOwn(comparable, key) ? comparable[key] : [];
  const labels = [...new Set([...known.map((value) => `${key}=${value}`), ...pair])];
  const values = (name) => options(labels, pair[name], (label) => label.slice(key.length + 1));
  const sides = ["Baseline", "Against"].map((words, name) => menu(words, "compareWith", values(name), name));
  const choices = options(keys, key, (each) => each || "no label");
  const menus = [menu("Compare", "compareBy", choices), key && sides];
  return keys.length > 1 && h("div.row", { "data-key": "compare" }, menus);
}

function menu(words, method, choices, name) {
  return h("label.row", words, action("select", method, choices, { name, "aria-label": words }));
}
