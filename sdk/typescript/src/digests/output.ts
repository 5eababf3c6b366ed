/** The lines of a result in which a tool says how the call went, without the frame that a harness adds. */

import { anyOf, contains, length, SHORT, shortened, strip } from "./text.ts";

const EDGE_LINES = 8;
const EXIT =
  /^[[<(]?[a-z ]{0,32}(?:exit(?:ed with)?|return)[ _]?(?:code|status)[ :=>]{1,3}(-?\d{1,3})\b[^ ]{0,16}$/u;
const TAG = /<\/?[a-z_-]{1,32}>/g;
const FRAME = anyOf(
  /^(?:[a-z ]{1,24}: \((?:none|empty)\)|[ #=`-]*|[^ ]*[$#])$/, // nothing, a rule, a prompt
  /^original token count: \d{1,9}$/,
  /^(?!.*(?:erro|erreur|fehler|fail|timed out)|success)(?:[^:]{1,60}:[ #0]*|\[[a-z]+[ :][^[\]]*\]|\([a-z]+[ :][^()]*\))$/, // a heading, a note
);
const EXIT_FIELDS = ["exit_code", "exitCode", "returncode", "return_code"];

export interface Output {
  /** The first and last few that say something, in lower case. */
  lines: string[];
  isShort: boolean;
  exitCode: number | undefined;
}

export function readText(text: string): Output {
  const all = text.split("\n");
  const isWhole = all.length <= 2 * EDGE_LINES;
  const lines: string[] = [];
  let exitCode: number | undefined;
  for (const raw of isWhole ? all : [...all.slice(0, EDGE_LINES), ...all.slice(-EDGE_LINES)]) {
    const line = shortened(strip(raw)).toLowerCase();
    const status = EXIT.exec(line);
    const said = strip(line.replace(TAG, ""));
    if (status) exitCode = Number(status[1]);
    else if (!contains(said, FRAME)) lines.push(said);
  }
  return { lines, isShort: isWhole && length(lines.join("")) < SHORT, exitCode };
}

/** `value` is parsed JSON. Long data says nothing of a call that went well, so it gives no lines. */
export function readValue(value: unknown, isShort: boolean, failed: boolean): Output {
  const fields = fieldsOf(value);
  const exitCode = EXIT_FIELDS.map((name) => fields[name]).find(Number.isInteger) as number | undefined;
  if (!(isShort || exitCode || failed)) return { lines: [], isShort, exitCode };
  const text = stringsIn(errorField(value) ?? value)
    .filter(Boolean)
    .join("\n");
  return { lines: readText(text).lines, isShort, exitCode };
}

export function reportsFailure(value: unknown): boolean {
  const { error, isError, is_error, ok, success, status } = fieldsOf(value);
  return (
    errorField(value) !== undefined ||
    [error, isError, is_error].includes(true) ||
    [ok, success].includes(false) ||
    status === "error"
  );
}

/** Of a short value with no lines: `{"ok": true}` only confirms, while `[]` and `{"count": 3}` answer. */
export function holdsNoData(value: unknown): boolean {
  const fields = fieldsOf(value);
  const members = fields === value ? Object.values(fields) : [value];
  if (members.some(Array.isArray)) return false;
  return (
    [fields.ok, fields.success].includes(true) ||
    EXIT_FIELDS.some((name) => name in fields) ||
    members.every((member) => member === null || member === true || typeof member === "string")
  );
}

/** In canonical order. JavaScript would put integer keys first. */
export function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (Array.isArray(value)) return value.flatMap(stringsIn);
  const fields = fieldsOf(value);
  return Object.keys(fields)
    .sort()
    .flatMap((name) => stringsIn(fields[name]));
}

/** None, unless `value` is a JSON object. */
export function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value && !Array.isArray(value)
    ? (value as Record<string, unknown>)
    : {};
}

function errorField(value: unknown): unknown {
  const { error } = fieldsOf(value);
  return (typeof error === "string" ? error : Object.keys(fieldsOf(error))).length > 0 ? error : undefined;
}
