/** Events as NDJSON. Values are fitted to the server's limits, as one bad field would cost the whole event. */

import { createHash } from "node:crypto";
import { type Event, type Fields, uniqueId } from "../events.ts";

const MAX_NAME_LENGTH = 256;
const MAX_LABELS = 32;
const MAX_LIST_LENGTH = 64;
// Short enough that the most labels or list items, with every character escaped, still fit in one event.
const MAX_LABEL_KEY_LENGTH = 64;
const MAX_LIST_ITEM_LENGTH = 128;
const LATEST_TIME = 200_000_000_000;

type Fit = (value: unknown) => unknown;

const FIELDS_BY_FIT: [Fit, string[]][] = [
  [between(0, LATEST_TIME), ["ts", "deadline_at", "expires_at"]],
  [between(0, 1e9), ["cleanup_margin_s", "estimated_remaining_s", "interval_s", "max_delay_s"]],
  [between(0, 1e9), ["timeout_s", "slept_s"]],
  [between(-1e9, 1e9), ["count"]],
  [countFrom(0), ["steps", "max_steps", "tokens", "max_tokens", "budget_tokens", "budget_steps"]],
  [countFrom(0), ["input_tokens", "cached_tokens", "output_tokens"]],
  [countFrom(1), ["attempt", "max_attempts", "lost"]],
  [between(0, 1e12), ["budget_usd", "cost_usd"]],
  [between(Number.MIN_VALUE, 1000), ["backoff_rate"]],
  [between(0, 1), ["jitter"]],
  [Boolean, ["expects_outcome", "acknowledged", "automatic", "detached", "shadow", "verified"]],
  [Boolean, ["unanswered", "found_nothing", "detailed", "remote"]],
  [names, ["errors", "last_tools"]],
  [labels, ["labels"]],
];
/** Any field that is not here is a name. */
const FITS = new Map(FIELDS_BY_FIT.flatMap(([fit, fields]) => fields.map((field) => [field, fit])));

export function encodeEvent(event: Event): string {
  const fields: Fields = { id: uniqueId() };
  for (const [field, value] of Object.entries(event)) {
    if (value != null) fields[field] = (FITS.get(field) ?? name)(value);
  }
  return `${JSON.stringify(fields)}\n`;
}

/** Too much is cut to the most; too little, or no number, is left out. */
function between(least: number, most: number, round = (number: number) => number): Fit {
  return (value) => (Number(value) >= least ? round(Math.min(Number(value), most)) : undefined);
}

function countFrom(least: number): Fit {
  return between(least, Number.MAX_SAFE_INTEGER, Math.round);
}

function names(value: unknown): string[] {
  const items = [value].flat().slice(0, MAX_LIST_LENGTH);
  return items.map((item) => name(item, MAX_LIST_ITEM_LENGTH));
}

function labels(value: unknown): Fields {
  const given = Object.entries(value as Fields).filter(([key, text]) => key && text != null);
  return Object.fromEntries(
    given.slice(0, MAX_LABELS).map(([key, text]) => [name(key, MAX_LABEL_KEY_LENGTH), name(text)]),
  );
}

/** A long name ends in a hash of the whole, so that two of them stay apart. Python cuts it the same way. */
export function name(value: unknown, limit = MAX_NAME_LENGTH): string {
  const text = String(value).toWellFormed();
  if (text.length <= limit) return text;
  const characters = [...text.slice(0, 2 * limit + 2)];
  if (characters.length <= limit) return text;
  const suffix = `~${createHash("sha256").update(text).digest("hex").slice(0, 16)}`;
  return characters.slice(0, limit - suffix.length).join("") + suffix;
}
