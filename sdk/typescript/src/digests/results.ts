/** Reads a tool's result: what it revealed, and whether it reports a failure. */

import { faithfulJson, MAX_STEP_CHARACTERS, parseContainer } from "./canonical.ts";
import { isEchoed, isSearchCommand, unwordedCause, wordedCause } from "./causes.ts";
import { isABareFailure } from "./effects.ts";
import { DATES, RESULT_NOISE, scrub, withoutNoise } from "./noise.ts";
import {
  fieldsOf,
  holdsNoData,
  isOneWord,
  isSilent,
  length,
  onlyComplains,
  readText,
  readValue,
  reportsFailure,
  SHORT,
  saysDone,
  saysNothingFound,
  strip,
  withoutCount,
} from "./output.ts";

export const NOTHING_FOUND = "<nothing found>";
const TEXT_PART_TYPES: unknown[] = ["text", "input_text", "output_text"];
const tidy = withoutNoise(RESULT_NOISE, DATES);

interface Reading {
  /** What to digest. */
  text: string;
  /** The text of the error class, if the call failed. */
  cause?: string;
  /** It only confirms the call. */
  acknowledges?: boolean;
  /** Like `42` or `[]`, it is an answer that means nothing apart from its question. */
  isBare?: boolean;
  /** A labelled number that was taken out of `text`, as it may be the harness's count of steps. */
  count?: number;
  /** A write that says `{"status": "failed"}` has failed, while a read has found just that out. */
  mayBeAnAnswer?: boolean;
}

/** `failed` and `acknowledges` are what the caller knows, if anything. The first rule that holds wins. */
export function readResult(
  result: unknown,
  input: string,
  failed?: boolean,
  acknowledges?: boolean,
  at?: number,
): Reading | undefined {
  const { whole, value, text: scrubbed } = unwrap(result, at);
  if (scrubbed === undefined) return undefined;
  const { text, count } = withoutCount(scrubbed);
  const knownFailure = failed ?? ([whole, value].some(reportsFailure) || isABareFailure(text));
  if (failed === undefined && !knownFailure && onlyComplains(fieldsOf(value)))
    return { text, count, cause: unwordedCause(text, input), mayBeAnAnswer: true };
  const isText = typeof value === "string";
  const output = isText ? readText(text) : readValue(value, length(text) < SHORT, knownFailure);
  const silent = isSilent(output);
  const foundNothing = saysNothingFound(output) || (silent && isSearchCommand(input));
  const mayHaveFailed = failed === undefined && !foundNothing;

  if (knownFailure || (mayHaveFailed && output.exitCode))
    return { text, count, cause: wordedCause(output, input, true) ?? unwordedCause(text, input) };
  if (mayHaveFailed && isText && output.exitCode === undefined) {
    const cause = wordedCause(output, input, false);
    if (cause !== undefined) return { text, count, cause };
  }
  if (acknowledges !== undefined) return { text, count, acknowledges };
  if (foundNothing) return { text: NOTHING_FOUND };
  if (isText && isEchoed(input, text)) return { text: "", acknowledges: true };
  if (!output.isShort) return { text, count };
  // A short answer to long arguments confirms a write, in any language.
  const confirms = saysDone(output) || length(input) > SHORT || (silent && holdsNoData(value));
  return { text, count, acknowledges: confirms, isBare: silent || isOneWord(output) };
}

/** The text of what a model or a person said, without its noise. */
export function readMessage(message: unknown): string | undefined {
  return unwrap(message).text;
}

/** The whole result, the value in its text parts if it has only those, and that value's text. */
function unwrap(result: unknown, at?: number): { whole: unknown; value?: unknown; text?: string } {
  const whole = settle(result, at);
  const message = textParts(whole.value);
  return { whole: whole.value, ...(message === undefined ? whole : settle(message, at)) };
}

/** The result as parsed JSON or a string, and as text without its noise, unless it is hidden. */
function settle(result: unknown, at?: number): { value?: unknown; text?: string } {
  let value = typeof result === "string" ? parseContainer(result) : result;
  if (typeof value !== "string") {
    const json = faithfulJson(value, tidy(at));
    if (json === undefined) return {};
    value = JSON.parse(json);
    if (typeof value !== "string") return { value, text: scrub(json.replaceAll("\\n", "\n"), at) };
  }
  return value.length > MAX_STEP_CHARACTERS ? {} : { value, text: strip(scrub(value, at)) };
}

/** The text of a message's or an MCP result's parts, if it has no others. */
function textParts(value: unknown): string | undefined {
  const content = Array.isArray(value) ? value : fieldsOf(value).content;
  const parts = Array.isArray(content) ? content.map(fieldsOf) : [];
  const allText = parts.every(({ type, text }) => TEXT_PART_TYPES.includes(type) && typeof text === "string");
  return parts.length > 0 && allText ? parts.map((part) => part.text).join("\n") : undefined;
}
