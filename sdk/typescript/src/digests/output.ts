/** What a tool's output says: its lines without a harness's frame, their words, and what those report. */

/** Characters. A status message fits in this; what is longer is data. */
export const SHORT = 300;

const SPACE = " \t\r\n";

/** Kana, Han and Hangul, where a name runs into the text around it. */
export const WIDE = "\\u3040-\\u30ff\\u3400-\\u9fff\\uac00-\\ud7af";

const WORD = new RegExp(`[a-z0-9_\\u00c0-\\u1fff]+|[${WIDE}]`, "g");
export const QUOTED = anyOf(
  /(?<!\w)(?:"[^"]*"|'[^']*'|`[^`']*[`'])/,
  /[\u2018\u201c\u201e\u00ab\u00bb\u300c][^\u2019\u201c\u201d\u00ab\u00bb\u300d]*[\u2019\u201c\u201d\u00ab\u00bb\u300d]/,
);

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
const OF_A_COMPLAINT = ["errors", "status", "message", "reason", "detail", "code"];

const NOTHING_FOUND = /^(?:found )?(?:no|0|nothing) (?:\w+ ){0,2}(?:match(?:es)?|results?|found)\b/;
const NUMBER = / \(?\d/;
const SUCCESS = anyOf(
  /\b(?:success(?:ful(?:ly)?)?|succeeded|ok|done|completed?|created|updated|edited|modified|saved|written)\b/,
  /\b(?:wrote|added|inserted|deleted|removed|sent|logged|recorded|applied|queued|stored|accepted|noted)\b/,
  /\b(?:acknowledged|appended|replaced|moved|copied|renamed|posted|published|uploaded|submitted)\b/,
  /\b(?:archived|marked|scheduled|filled|indexed|imported|delivered|assigned|rows? affected|204 no content)\b/,
  /\b(?:guardad[oa]|salv[oa]|enregistrée?)(?!\w)/,
  /\b(?:clicked|pressed|scrolled|typed|erfolgreich|gespeichert|con éxito|correctamente|sucesso|succès)\b/,
  /успешно|готово|сохран[её]н|成功|已完成|已保存|完了|保存しました|성공|완료|저장되었/,
);
const NOT_YET = /\b(?:not|nothing|please|must|nicht|não|sem|sans|pas|no se)\b|[未不]|не /;
const NO_OUTPUT = /(?:no|any|without) output/;
const COUNTDOWN =
  /\b((?<=(?:tep|urn)s left: )\d{1,4}\b|\d{1,4}(?= (?:steps?|turns?|iterations?) (?:left|remaining)))/g;
const COUNT_UP =
  /(?<![A-Za-z])(?:[Ss]tep|[Tt]urn|[Ii]teration|STEP|TURN|ITERATION)(?:[ _]?(?:[Cc]ount|[Nn]umber)|s used)?["']?[ :=#>]{1,3}(\d{1,4})(?!\w|\.\d)/;
const COUNT = new RegExp(`${COUNT_UP.source}|${COUNTDOWN.source}`, "d");

export function strip(text: string, characters = SPACE): string {
  let start = 0;
  let end = text.length;
  while (start < end && characters.includes(text.charAt(start))) start++;
  while (end > start && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

/** Exact up to `most`. Past that it is only known to be greater, so a long text costs no more. */
export function length(text: string, most = SHORT): number {
  return [...text.slice(0, 2 * most + 2)].length;
}

export function shortened(text: string, most = SHORT): string {
  return text.length <= most ? text : [...text.slice(0, 2 * most)].slice(0, most).join("");
}

export function endsOf(text: string): [string, string] {
  return [shortened(text), [...text.slice(-2 * SHORT)].slice(-SHORT).join("")];
}

/** Takes out the first number near an end that may be a harness's count. A countdown's is negative. */
export function withoutCount(text: string): { text: string; count?: number } {
  for (const [place, end] of endsOf(text).entries()) {
    const found = COUNT.exec(end);
    const [first, last] = found?.indices?.[found[1] ? 1 : 2] ?? [];
    if (!found || first === undefined || last === undefined) continue;
    const start = place * (text.length - end.length);
    const count = found[1] ? Number(found[1]) : 0 - Number(found[2]);
    const rest = end.slice(last).replace(COUNTDOWN, "#") + text.slice(start + end.length);
    return { text: `${text.slice(0, start + first)}#${rest}`, count };
  }
  return { text };
}

/** It is global, for `replace`. Search with `contains`, which keeps no position between calls. */
export function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map((pattern) => pattern.source).join("|"), "gsu");
}

export function contains(text: string, pattern: RegExp): boolean {
  return text.search(pattern) >= 0;
}

/** In lower case and without punctuation. Each wide character is a word. */
export function wordsIn(text: string): string[] {
  return text.toLowerCase().match(WORD) ?? [];
}

export function withoutQuotes(line: string): string {
  return line.replace(QUOTED, "");
}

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

/** Beside other data, such as an id, it describes a thing and not the call. */
export function onlyComplains(fields: Record<string, unknown>): boolean {
  const { errors, status } = fields;
  const hasFailed = typeof status === "string" && ["failed", "failure"].includes(status.toLowerCase());
  return (
    (hasFailed || (Array.isArray(errors) && errors.length > 0)) &&
    Object.entries(fields).every(([name, member]) => OF_A_COMPLAINT.includes(name) || member === null)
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

/** A line with another number in it may be a count that rises. */
export function saysNothingFound({ lines: [first = "", ...others] }: Output): boolean {
  if (others.length > 0 || !NOTHING_FOUND.test(first)) return false;
  return !NUMBER.test(withoutQuotes(first.replace(NOTHING_FOUND, "")));
}

export function isSilent({ isShort, lines: [first] }: Output): boolean {
  return isShort && (first === undefined || NO_OUTPUT.test(first));
}

/** A first line that reports success; or lone words, one of which does. */
export function saysDone({ lines }: Output): boolean {
  return (lines.some((line) => line.includes(" ")) ? lines.slice(0, 1) : lines).some(reportsSuccess);
}

export function isOneWord({ lines }: Output): boolean {
  return lines.length === 1 && !lines[0]?.includes(" ");
}

/** `You must be logged in` does not. */
function reportsSuccess(line: string): boolean {
  const said = line.search(SUCCESS);
  return said >= 0 && !NOT_YET.test(withoutQuotes(line.slice(0, said)));
}
