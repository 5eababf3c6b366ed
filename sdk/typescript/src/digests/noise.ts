/** What changes from call to call without meaning anything. */

import type { Tidy } from "./canonical.ts";
import { anyOf } from "./output.ts";

const TRACKING = "requestid xrequestid reqid traceid spanid traceparent tracestate correlationid nonce";
const CLOCK = "timestamp now currenttime requesttime requestedat sentat";
const STAMPS = "servertime createdat updatedat checkedat fetchedat generatedat";
const TIMING = "duration elapsed elapsedtime latency took timetaken walltime executiontime responsetime";
const TIMEOUTS =
  "timeout requesttimeout commandtimeout executiontimeout connecttimeout readtimeout waittimeout navigationtimeout yieldtime";
const UNITS = ["", ..."s ms us ns sec secs seconds millis milliseconds minutes inms inseconds".split(" ")];

const withUnits = (names: string) => names.split(" ").flatMap((name) => UNITS.map((unit) => name + unit));

export const COMMAND_FIELDS = ["command", "cmd", "code", "script"];
/** Noise only beside a command. Elsewhere, as in a new ticket, they are the work. */
export const CAPTIONS = ["label", "description"];
export const ARGUMENT_NOISE = [...`${TRACKING} ${CLOCK} seed randomseed`.split(" "), ...withUnits(TIMEOUTS)];
export const RESULT_NOISE = [...`${TRACKING} ${CLOCK} ts ${STAMPS}`.split(" "), ...withUnits(TIMING)];
/** Noise only near the call's own clock. */
export const DATES = `${CLOCK} ts ${STAMPS}`.split(" ");

const DAY_S = 86_400;
const DATE = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d)?/;
const EPOCH = /^\d{10,13}(?:\.\d{1,9})?$/;

const ID = String.raw`[ _-]?[Ii][Dd][\\"':= ]{1,6}[\w-]{1,128}`;
const NAMED_ID = String.raw`(?:${ID}|[ :=]{1,2}[0-9a-f]{8}[0-9a-f-]{0,56}\b)`;
// One with a unit is for TIMES.
const BARE_NUMBER = String.raw`(?:_m?s)?'?[:=] ?\d{1,19}(?:\.\d{1,19})?(?=[,;)}\]\r\n]|$| \w{1,32}=)`;
const PATH = String.raw`[^ \t\r\n"]{0,200}[/\\][^ \t\r\n"]{1,200}`;
const SAVED_BY_A_HARNESS =
  "(?:(?<=(?:[Ff]ull|arge|lete) outp)ut[a-z ,]{0,32}|(?<=[Oo]utp)ut (?:too l(?:ong|arge)[;,.] [Ss]|(?:has been|was) s)aved to)";
// Each opens at a rare letter of its labels, which Python needs for speed.
const LABELLED = [
  String.raw`q(?<=[Rr]eq)(?:(?:uest)?${NAMED_ID}|(?<=req)[_-](?=[A-Za-z]{0,32}\d)[A-Za-z0-9]{4,64}\b)`,
  `Q(?<=REQ)UEST${ID}`,
  `ce(?<=[Tt]race)${NAMED_ID}`,
  `CE(?<=TRACE)${ID}`,
  `k(?:(?<=[Cc]hunk)${ID}|(?<=[Tt]ook)${BARE_NUMBER})`,
  `p(?:(?<=[Ss]p)an${ID}|(?<=[Tt]imestamp)${BARE_NUMBER}|(?<=[Ee]lap)sed${BARE_NUMBER}` +
    `|${SAVED_BY_A_HARNESS}[: ] ?${PATH})`,
  `on(?:(?<=[Cc]orrelation)${ID}|(?<=[Dd]uration)${BARE_NUMBER})`,
  `y(?<=[Ll]atency)${BARE_NUMBER}`,
  `-results(?<=tool-results)${PATH}`,
  String.raw`x(?<=at 0x)[0-9a-fA-F]{6,16}\b`,
  String.raw`h: line (?<=sh: line )\d{1,9}`, // a shell that stays open counts on
  String.raw`Process Group PGID: \d{1,9}`,
].map((source) => new RegExp(source, "gu"));
const TIMESTAMP = /-(?<=(\d{4})-)\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?/g;
const TIMES = anyOf(
  /\b(?<!-\d\d )\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?\b/, // but not that of a date which stays
  /\b\d{1,9}(?:[hm] ?\d{1,2}){0,2}(?:\.\d{1,9})? ?(?:[mun]?s|secs?|(?:milli)?seconds?)\b/,
);
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes begin with one
const COLOUR = /\x1b\[[0-9;]{0,32}m/g;
const SHELL_TIMEOUT = /(?:^|(?<=[;&] ))timeout \d{1,9}[smh]? /g;

/** `Request-ID`, `request_id` and `requestId` are one name. */
export function plainName(name: string): string {
  return name.replace(/[_-]/g, "").toLowerCase();
}

/**
 * Whether it is a date over a day from the call's clock, and so data: in ISO 8601, whose zone is ignored, or
 * in epoch s or ms.
 */
function isOnAnotherDay(value: unknown, at: number | undefined): boolean {
  if (!(at && at >= 1e9 && at < 1e10)) return false;
  const minute = Math.floor(at / 60) * 60;
  const epoch = typeof value === "string" && EPOCH.test(value) ? Number(value) : value;
  if (typeof epoch === "number") {
    const seconds = epoch >= 1e12 && epoch < 1e13 ? epoch / 1000 : epoch;
    return seconds >= 1e9 && seconds < 1e10 && Math.abs(seconds - minute) > DAY_S;
  }
  const text = value instanceof Date ? value.toJSON() : value;
  const moment = typeof text === "string" && DATE.exec(text)?.[0].replace(" ", "T");
  if (!moment) return false;
  const bound = (offsetS: number) => new Date((minute + offsetS) * 1000).toJSON().slice(0, moment.length);
  return moment < bound(-DAY_S) || moment > bound(DAY_S);
}

/** An object or array under such a name is data, like the filter `timestamp: {after: ...}`. */
export function withoutNoise(names: string[], dates: string[]): (at?: number) => Tidy {
  const noise = new Set(names);
  const isData = (value: unknown) => typeof value === "object" && value && !(value instanceof Date);
  return (at) => (members) =>
    members.filter(([name, value]) => {
      const plain = plainName(name);
      return !noise.has(plain) || isData(value) || (dates.includes(plain) && isOnAnotherDay(value, at));
    });
}

/** An object among the arguments, less what may creep from call to call while the work stays the same. */
export function onlyTheWork(
  names: string[],
  besideCommand: string[],
  dates: string[],
): (at?: number) => Tidy {
  const [tidy, tidyCommand] = [withoutNoise(names, dates), withoutNoise(besideCommand, dates)];
  return (at) => (members) => {
    if (!members.some(([name]) => COMMAND_FIELDS.includes(name))) return tidy(at)(members);
    return tidyCommand(at)(members).map(([name, value]) => [
      name,
      COMMAND_FIELDS.includes(name) && typeof value === "string" ? value.replace(SHELL_TIMEOUT, "") : value,
    ]);
  };
}

/** Each timestamp, duration, tracking id and address becomes `#`. Counts stay. */
export function scrub(text: string, at?: number): string {
  return LABELLED.reduce((left, labelled) => left.replace(labelled, "#"), text.replace(COLOUR, ""))
    .replace(TIMESTAMP, (rest, year) => (isOnAnotherDay(year + rest, at) ? rest : "#"))
    .replace(TIMES, "#");
}
