/** What a call's arguments tell about its result. They come as canonical JSON. */

import { COMMAND_FIELDS } from "./noise.ts";
import { fieldsOf, stringsIn } from "./output.ts";
import { length, SHORT, shortened, strip } from "./text.ts";
import { withoutQuotes, wordsIn } from "./words.ts";

const SEARCH = /(?:^|[|&;\n]) {0,8}(?:find|grep|rg|ls|which|locate) ([^|&;\n]*)$/;
const WRITES = /(?<!2)>|-delete|-exec/;
const TELLING_LINE = 12;
const LINES_COMPARED = 8;
const PHRASES = 64;
const CHARACTERS_READ = 20_000;

/** A shell search that prints nothing has found nothing, while most commands are silent on success. */
export function isSearchCommand(input: string): boolean {
  if (length(input) > SHORT) return false;
  return stringsIn(JSON.parse(input)).some((text) => {
    const operands = SEARCH.exec(strip(withoutQuotes(text)))?.[1];
    return operands !== undefined && !WRITES.test(operands);
  });
}

/** Whether the result shows most of the last lines that the call wrote, as an editor's does. */
export function isEchoed(input: string, result: string): boolean {
  if (!input.includes("\\n")) return false;
  const texts = stringsIn(JSON.parse(input)).filter((text) => text.includes("\n"));
  const lines = texts.flatMap((text) => text.split("\n")).map((line) => strip(line));
  const telling = lines.filter((line) => length(line) >= TELLING_LINE).slice(-LINES_COMPARED);
  const shown = telling.filter((line) => result.includes(shortened(line))).length;
  return shown >= 2 && 2 * shown > telling.length;
}

/** The words of `text`, less those that only repeat an argument. */
export function withoutSupplied(text: string, input: string): string {
  const supplied = phrases(JSON.parse(input)).slice(0, PHRASES);
  const spelt = supplied.map((phrase) => wordsIn(phrase).join(" ")).filter(Boolean);
  let left = ` ${wordsIn(text).join(" ")} `;
  for (const phrase of spelt.sort((a, b) => b.length - a.length)) left = left.replaceAll(` ${phrase} `, " ");
  return strip(left);
}

/** The names that share no word with the arguments. Unknown arguments may have held any of them. */
export function notSupplied(names: string[], input: string): string[] {
  if (names.length === 0 || input === "null") return [];
  const supplied = new Set(wordsIn(shortened(stringsIn(JSON.parse(input)).join(" "), CHARACTERS_READ)));
  return names.filter((name) => !wordsIn(name).some((word) => supplied.has(word)));
}

/** Prose counts only as a whole, since any message may share a word with it. */
function phrases(value: unknown, isCommand = false): string[] {
  if (typeof value === "string") return length(value) > SHORT ? [] : isCommand ? value.split(" ") : [value];
  if (Number.isSafeInteger(value)) return [String(value)];
  if (Array.isArray(value)) return value.flatMap((member) => phrases(member, isCommand));
  const fields = fieldsOf(value);
  return Object.keys(fields)
    .sort()
    .flatMap((name) => phrases(fields[name], COMMAND_FIELDS.includes(name)));
}
