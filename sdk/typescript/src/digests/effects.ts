/** What a call does to the world, as far as its words show: its access, its sleep, and any doubt. */

import { COMMAND_FIELDS, plainName } from "./noise.ts";
import { anyOf, contains, fieldsOf, length, SHORT, stringsIn } from "./output.ts";

const SHORTEST_SLEEP_S = 2;
const LONGEST_SLEEP_S = 1e6;
/** Characters of arguments. What is longer writes a script, and does not run it. */
const LONGEST_COMMAND = 2000;

const IDEMPOTENCY_KEY = /idempoten(?:t|cy)[-_]?(?:key|token|id)":(?!null|"")/;
const COMMANDS = [...COMMAND_FIELDS, "commands", "commandline", "input", "keystrokes"];
const MAY_SLEEP = /leep|etTimeout|imeout \/t/;
const MERE_MENTION = /\b(?:grep|rg|echo|printf|sed) (?:"[^"]*"|'[^']*'|[^;&|\n])*|(?<![^ \n])#[^\n]*/g;
// The first group marks milliseconds. A sleep in the background is none.
const SLEEP =
  /(?:(sleep -m\w* |settimeout\(\w+, ?|(?<!\.)sleep\((?=\d{4}))|\bsleep(?:[ \t\n]+(?:-s\w* )?|\()|\btimeout \/t )(\d{1,6}(?:\.\d{1,6})?)([smh]?)(?![\w.]| ?&(?!&))/g;
const AMOUNT = /^(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smh]?)$/;
const SLEEPER = /(?:(?<![A-Za-z])(?:sleep|wait|pause|delay)|SLEEP|Sleep|Wait|Pause|Delay)(?![a-z])/;
const LENGTH_OF_SLEEP = /^(?:duration|time|delay|wait|sleep)?(|s|secs?|seconds|ms|milliseconds|minutes)$/;
/** Its one argument is a length, whatever that is called. A bare `wait` may take a process's id. */
const NAMES_ITS_UNIT =
  /^(?:sleep|(?:wait|pause|delay)(?:for)?(?=.))(|s|secs?|seconds|ms|milliseconds|minutes)$/;
const SECONDS_IN: Record<string, number> = { m: 60, minutes: 60, h: 3600, ms: 0.001, milliseconds: 0.001 };

const UNANSWERED = anyOf(
  /timed? ?-?out|deadline ?_?exceeded|bad ?gateway|lost connection|econnreset|broken ?pipe|epipe/,
  /(?:^|http|status(?: of)?|code|error|returned)\W{0,4}50[24]\b|network error|unexpected eof/,
  /connection(?: ?error|(?: \w+){0,4} ?(?:reset|closed|aborted|lost|dropped|terminated))/,
  /no (?:response|reply)|empty reply|did(?: not|n't) (?:respond|answer)|(?:stream|side|socket) closed/,
  /socket hang up|disconnected|fetch failed|(?:read|protocol|cancell?ed|abort)error|keyboardinterrupt/,
  /(?:request|call|operation|execution|context|^error:) (?:was )?(?:cancell?ed|aborted|interrupted)/,
  /超时|タイムアウト|시간 초과|zeitüberschreitung|tiempo de espera|tempo limite|délai d|время ожидания/,
);
// A rejection is an answer, and a request that found no connection was never sent.
const ANSWERED = anyOf(
  /refused|connect(?:error|timeout)|getaddrinfo|name resolution|enotfound|too many requests|rate ?limit/,
  /validation ?(?:error|fail)|invalid|must be|required|denied|rejected|not allow/,
  /(?:^|http|status|code|error|\()\W{0,4}4(?!08|43|99)\d\d\b/,
);
const BARE_FAILURE = anyOf(
  /[\w.]*timeout(?:$| after|: [a-z]+ )|http [45]\d\d\b|(?:\w+ )?e(?:connreset|timedout)|socket hang up/,
  /connection (?:was )?(?:lost|aborted)|(?:the |tool )call (?:was )?cancell?ed/,
  /\{"status":(?:[45]\d\d|"timeout")\}/,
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
  return declared !== "read" && IDEMPOTENCY_KEY.test(input.toLowerCase()) ? "write" : declared;
}

/** How long the call sleeps on purpose. `input` is canonical JSON. */
export function sleptS(tool: string, input: string): number | undefined {
  const isSleeper = input.includes('"action":"wait"') || SLEEPER.test(tool);
  if (!(isSleeper || MAY_SLEEP.test(input)) || length(input, LONGEST_COMMAND) > LONGEST_COMMAND)
    return undefined;
  const value = JSON.parse(input);
  const fields = fieldsOf(value) === value ? value : { command: value };
  const commands = Object.keys(fields)
    .sort()
    .filter((name) => COMMANDS.includes(plainName(name)));
  const script = [...stringsIn(commands.map((name) => fields[name]))].join("\n").toLowerCase();
  let seconds = 0;
  for (const [, inMs, count, unit = ""] of script.replace(MERE_MENTION, "").matchAll(SLEEP))
    seconds += Number(count) * (SECONDS_IN[inMs ? "ms" : unit] ?? 1);
  const byTool = Object.keys(fields).length === 1 ? NAMES_ITS_UNIT.exec(plainName(tool))?.[1] : undefined;
  for (const [name, member] of isSleeper ? Object.entries(fields) : []) {
    const byName = LENGTH_OF_SLEEP.exec(plainName(name))?.[1];
    const unit = byName || (byTool ?? byName);
    const amount = typeof member !== "object" && AMOUNT.exec(String(member));
    if (unit !== undefined && amount) seconds += Number(amount[1]) * (SECONDS_IN[amount[2] || unit] ?? 1);
  }
  return seconds >= SHORTEST_SLEEP_S ? Math.min(seconds, LONGEST_SLEEP_S) : undefined;
}

/** Of a result with no flag or word of failure, such as `HTTP 502`. */
export function isABareFailure(text: string): boolean {
  return length(text) < SHORT && !text.includes("\n") && text.toLowerCase().search(BARE_FAILURE) === 0;
}

/** Whether the caller cannot know if the call happened. `failure` is in lower case. */
export function isUnanswered(failure: string): boolean {
  return contains(failure, UNANSWERED) && !contains(failure, ANSWERED);
}
