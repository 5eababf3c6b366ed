/** Trends: the controls. The server lays out the figures, as it does for `runvitals report --html`. */

import { get } from "./api.js";
import { h } from "./dom.js";
import { go, query } from "./place.js";
import { clockTime } from "./words.js";

const PARAMETERS = ["last", "since", "until", "agent", "label", "compare"];
const SPANS = { "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "14d": "14 days" };
// Each answer is a pass over every run, and the page asks every second.
const FRESH_MS = 30_000;

export class TrendsView {
  #asked = null;

  load() {
    const question = String(new URLSearchParams(parameters()));
    if (this.#asked?.question !== question || Date.now() > this.#asked.at + FRESH_MS) {
      const answer = get("trends/page", question);
      answer.catch(() => {
        this.#asked = null;
      });
      this.#asked = { question, answer, at: Date.now() };
    }
    return this.#asked.answer;
  }

  draw() {
    const { since, until, comparable, body } = this.data;
    return [
      h("header.trends-head", h("h1", "Trends"), h("p.note", clockTime(since), " to ", clockTime(until))),
      h("div.trends-controls", spans(), times(since, until), narrowedBy(), comparer(comparable)),
      build(body),
    ];
  }

  setTime({ name, value }) {
    // A field holds a year of under four digits while it is being typed.
    if (!/^[1-9]/.test(value)) return;
    const { since, until } = { ...this.data, [name]: new Date(value).toISOString() };
    if (Date.parse(since) >= Date.parse(until)) return;
    go(linkWith({ last: [], since: [since], until: [until] }), { replace: true });
  }

  compareBy({ value: key }) {
    const values = key ? this.data.comparable[key].slice(-2) : [];
    go(linkWith({ compare: values.map((value) => `${key}=${value}`) }));
  }

  /** Choosing the other side's value swaps the two. */
  compareWith({ name, value }) {
    const [pair, side] = [query().getAll("compare"), Number(name)];
    go(linkWith({ compare: value === pair[1 - side] ? pair.toReversed() : pair.with(side, value) }));
  }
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
      last === chosen ? "a.button.set" : "a.button",
      { href, "aria-current": last === chosen && "true" },
      words,
    );
  });
  return h("nav", { "aria-label": "Span" }, links);
}

function times(since, until) {
  const field = (words, name, time) => {
    const moment = new Date(time);
    const local = new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    // What is being typed must outlast a redraw.
    const value = document.activeElement.name === name ? document.activeElement.value : local;
    return h("label", words, h("input", { type: "datetime-local", name, value, "data-action": "setTime" }));
  };
  return h("div", field("From", "since", since), field("To", "until", until));
}

function narrowedBy() {
  const chosen = parameters().filter(([name]) => name === "agent" || name === "label");
  return chosen.map(([name, value]) => {
    const others = query()
      .getAll(name)
      .filter((other) => other !== value);
    return h("a.button.set", { href: linkWith({ [name]: others }), title: "Remove" }, `${name}: ${value} ×`);
  });
}

function comparer(comparable) {
  const pair = query().getAll("compare");
  const key = pair[0]?.split("=")[0] ?? "";
  const keys = [...new Set(["", key, ...Object.keys(comparable)])];
  const known = Object.hasOwn(comparable, key) ? comparable[key] : [];
  const labels = [...new Set([...known.map((value) => `${key}=${value}`), ...pair])];
  const side = (place, words) =>
    menu(words, { name: place, "data-action": "compareWith" }, labels, pair[place], (label) =>
      label.slice(key.length + 1),
    );
  return (
    keys.length > 1 &&
    h(
      "div",
      { "data-key": "compare" },
      menu("Compare", { "data-action": "compareBy" }, keys, key, (each) => each || "no label"),
      key && [side(0, "Baseline"), side(1, "Against")],
    )
  );
}

function menu(words, attributes, values, chosen, spell) {
  const options = values.map((value) => h("option", { value, selected: value === chosen }, spell(value)));
  return h("label", words, h("select", { ...attributes, "aria-label": words }, options));
}
