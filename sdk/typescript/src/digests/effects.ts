/** What a call does to the world, as far as its words show: its access, its sleep, and any doubt. */

import { COMMAND_FIELDS, plainName } from "./noise.ts";
import { anyOf, contains, fieldsOf, length, stringsIn } from "./output.ts";

const SHORTEST_SLEEP_S = 2;
const LONGEST_SLEEP_S = 1e6;
/** Characters of arguments. What is longer writes a script, and does not run it. */
const LONGEST_COMMAND = 2000;

const IDEMPOTENCY_KEY = /dempotency[-_]?(?:[Kk]ey|[Tt]oken)":(?!null|"")/;
const SLEEP =
  /(?:(?:^|[;&|(\n]|\b(?:do|then) ) {0,8}sleep |\b(?:time|asyncio)\.sleep\(|\bStart-Sleep (?:-S(?:econds)? )?)(\d{1,6}(?:\.\d{1,6})?)([smh]?)(?![\w.]| ?&(?!&))/g;
const SLEEPER = /(?:(?<![A-Za-z])(?:sleep|wait|pause|delay)|Sleep|Wait|Pause|Delay)(?![a-z])/;
const LENGTH_OF_SLEEP = /^(?:duration|time|delay|wait|sleep)?(|s|secs?|seconds|ms|milliseconds|minutes)$/;
const SECONDS_IN: Record<string, number> = { m: 60, minutes: 60, h: 3600, ms: 0.001, milliseconds: 0.001 };

const UNANSWERED = anyOf(
  /timed? ?-?out|deadline ?_?exceeded|bad ?gateway|(?:^|http|status|code|error)\W{0,4}50[24]\b/,
  /connection ?(?:was )?(?:reset|closed|aborted|lost|error)|lost connection|econnreset|broken ?pipe|epipe/,
  /socket hang up|disconnected|fetch failed|(?:read|protocol|cancell?ed|abort)error|keyboardinterrupt/,
  /(?:request|call|operation|execution) (?:was )?(?:cancell?ed|aborted|interrupted)/,
  /超时|タイムアウト|시간 초과|zeitüberschreitung|tiempo de espera|tempo limite|délai d|время ожидания/,
);
// A rejection is an answer, and a request that found no connection was never sent.
const ANSWERED = anyOf(
  /refused|connect(?:error|timeout)|getaddrinfo|name resolution|enotfound|validation|invalid|must be/,
  /too many requests|rate ?limit|denied|rejected|not allow/,
);

/** A `write` sets something, so a repeat is harmless. An `add` does it again with each call. */
export type Access = "read" | "write" | "add";

/** From an MCP tool's annotations. An absent hint says nothing. */
export function accessOf(annotations: unknown): Access | undefined {
  const { readOnlyHint, idempotentHint } = fieldsOf(annotations);
  if (readOnlyHint === true) return "read";
  if (idempotentHint === true) return "write";
  return readOnlyHint === false && idempotentHint === false ? "add" : undefined;
}

/** Under an idempotency key a repeat is harmless, whatever the tool's name says. */
export function accessGiven(declared: Access | undefined, input: string): Access | undefined {
  return declared !== "read" && IDEMPOTENCY_KEY.test(input) ? "write" : declared;
}

/** How long the call sleeps on purpose. `input` is canonical JSON. */
export function sleptS(tool: string, input: string): number | undefined {
  const isSleeper = input.includes('"action":"wait"') || SLEEPER.test(tool);
  if (!(isSleeper || input.includes("leep")) || length(input, LONGEST_COMMAND) > LONGEST_COMMAND)
    return undefined;
  const value = JSON.parse(input);
  let seconds = 0;
  for (const [name, member] of Object.entries(fieldsOf(value) === value ? value : { command: value })) {
    for (const command of COMMAND_FIELDS.includes(name) ? stringsIn(member) : []) {
      for (const [, count, unit = ""] of command.matchAll(SLEEP))
        seconds += Number(count) * (SECONDS_IN[unit] ?? 1);
    }
    const unit = isSleeper ? LENGTH_OF_SLEEP.exec(plainName(name))?.[1] : undefined;
    if (unit !== undefined && typeof member === "number") seconds += member * (SECONDS_IN[unit] ?? 1);
  }
  return seconds >= SHORTEST_SLEEP_S ? Math.min(seconds, LONGEST_SLEEP_S) : undefined;
}

/** Whether the caller cannot know if the call happened. `failure` is in lower case. */
export function isUnanswered(failure: string): boolean {
  return contains(failure, UNANSWERED) && !contains(failure, ANSWERED);
}
