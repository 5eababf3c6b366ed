/** Times and counts, as a person would say them. */

import { h } from "./dom.js";

const UNITS = { d: 86400, h: 3600, min: 60, s: 1 };
const TIME_OF_DAY = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };

let serverAheadMs = 0;

/** Ages are told by the server's clock, since the browser's may be wrong. */
export function setServerTime(now) {
  serverAheadMs = Date.parse(now) - Date.now();
}

export function serverNow() {
  return Date.now() + serverAheadMs;
}

export function number(count) {
  return count.toLocaleString("en-US");
}

export function sum(counts) {
  return Object.values(counts).reduce((total, count) => total + count, 0);
}

export function counted(count, noun, plural = `${noun}s`) {
  return `${number(count)} ${count === 1 ? noun : plural}`;
}

/** With as many digits as it takes to tell it from `other`. */
export function dollars(amount, other = amount) {
  const spell = (value, more) => {
    const digits = value < 0.1 ? { maximumSignificantDigits: 2 + more } : { maximumFractionDigits: 2 + more };
    return value.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
  };
  return spell(amount, [0, 1, 2, 3, 4].find((more) => spell(amount, more) !== spell(other, more)) ?? 0);
}

/** In the units that the run reports. */
export function spent({ tokens, usd }) {
  return [tokens > 0 && counted(tokens, "token"), usd > 0 && dollars(usd)].filter(Boolean).join(" and ");
}

/** What a loop has cost. */
export function cost({ tokens_since_evidence: tokens, usd_since_evidence: usd }) {
  return spent({ tokens, usd });
}

export function duration(seconds, precision = 2) {
  let left = Math.round(Math.abs(seconds));
  const parts = [];
  for (const [unit, size] of Object.entries(UNITS)) {
    const count = Math.floor(left / size);
    left -= count * size;
    if (count || parts.length) parts.push(count ? `${count} ${unit}` : "");
  }
  return parts.slice(0, precision).join(" ").trim() || "0 s";
}

export function ago(at) {
  return timeElement(at, (moment) => {
    const seconds = (serverNow() - moment) / 1000;
    if (Math.abs(seconds) < 2) return "just now";
    if (seconds > 0) return `${duration(seconds, 1)} ago`;
    return `in ${duration(seconds < -60 ? Math.ceil(-seconds / 60) * 60 : seconds)}`;
  });
}

export function clockTime(at) {
  return timeElement(at, (moment) => {
    const isToday = moment.toDateString() === new Date().toDateString();
    const day = isToday ? {} : { month: "short", day: "numeric" };
    return moment.toLocaleString([], { ...day, ...TIME_OF_DAY });
  });
}

/** A run with no clock has no times, or has them all at the epoch. */
function timeElement(at, spell) {
  return at && Date.parse(at) ? h("time", { datetime: at, title: at }, spell(new Date(at))) : "–";
}

/** A reason, with the times in it told in the reader's own zone. */
export function reason(verdict) {
  const parts = (verdict.reason_now ?? verdict.reason).split(/(\d{4}-\d\d-\d\dT[\d:.]{8,}Z)/);
  return parts.map((part, place) => (place % 2 && Date.parse(part) ? clockTime(part) : part));
}

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1);
}
