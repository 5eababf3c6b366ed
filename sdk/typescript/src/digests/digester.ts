/** The one place where content becomes digests. They equal the Python client's. */

import { createHmac } from "node:crypto";
import { className } from "../errors.ts";
import { canonicalJson, faithfulJson, parseContainer, type Tidy } from "./canonical.ts";
import { isDetailed, isNotFound } from "./causes.ts";
import { type Access, accessGiven, isUnanswered, sleptS } from "./effects.ts";
import { ARGUMENT_NOISE, CAPTIONS, DATES, onlyTheWork, plainName } from "./noise.ts";
import { endsOf } from "./output.ts";
import { NOTHING_FOUND, readMessage, readResult } from "./results.ts";

const VERSION = 3;
const PUBLIC_KEY = "runvitals-public-key";
const REDACTED = "__REDACTED__";
const UNKNOWN = Symbol("unknown");

/** Adjusts one tool's digests. Raise `version` when `arguments` or `result` changes. */
export interface Normalizer {
  /** Argument names to leave out of the signature. */
  ignore?: string[];
  /** Argument names to keep, although they look like noise. */
  keep?: string[];
  arguments?(input: unknown): unknown;
  result?(result: unknown): unknown;
  /** Whether the tool's successes only acknowledge the call. Default: told from each result. */
  acknowledges?: boolean;
  version?: number;
}

/** How a call ended. With neither `result` nor `thrown`, its result was not seen. */
export interface Ending {
  result?: unknown;
  thrown?: unknown;
  /** Default: told from the result. */
  failed?: boolean;
  /** Marks a failure, and is sent as it is. */
  errorClass?: string;
}

export interface BegunCall {
  tool: string;
  signature?: string;
  /** Canonical JSON, kept to tell an answer from an echo. It is content, so it is never sent. */
  input: string;
  access?: Access;
  at?: number;
}

/** The fields of an `action` that are made from content, under their names there. */
export interface StepDigests {
  signature?: string;
  result?: string;
  error_class?: string;
  normalizer: string;
  acknowledged?: true;
  access?: Access;
  unanswered?: true;
  slept_s?: number;
  count?: number;
  found_nothing?: true;
  detailed?: true;
}

const TIDY_STANDARD = argumentFilter({});

/** Keyed digests of tool calls and other values. No method throws. */
export class Digester {
  readonly normalizer: string;
  readonly #key: string;
  readonly #tools: Map<string, Normalizer>;
  readonly #tidy: Map<string, (at?: number) => Tidy>;

  /** The key's default is `RUNVITALS_DIGEST_KEY`, else a public one. */
  constructor({ key, tools = {} }: { key?: string; tools?: Record<string, Normalizer> } = {}) {
    this.#key = key || process.env.RUNVITALS_DIGEST_KEY || PUBLIC_KEY;
    this.#tools = new Map(Object.entries(tools));
    this.#tidy = mapValues(this.#tools, argumentFilter);
    this.normalizer = `v${VERSION}.${this.#hash("key", "").slice(0, 8)}`;
    if (this.#tools.size > 0) {
      this.normalizer += `.${this.#hash("tools", canonicalJson(mapValues(this.#tools, settings))).slice(0, 8)}`;
    }
  }

  /** The exact value, with nothing left out: for progress, receipts and tokens. */
  digest(value: unknown): string {
    return this.#hash("value", canonicalJson(value));
  }

  /**
   * Digests a call at its start, before the tool can change its arguments. `input` is a value or JSON text.
   * Absent, empty, redacted or hidden input gives no signature. `at` is the call's own clock, in epoch seconds.
   */
  begin(tool: string, input?: unknown, { at, access }: { at?: number; access?: Access } = {}): BegunCall {
    const shown = input === "" || input === REDACTED ? undefined : input;
    const known = adjusted(
      this.#tools.get(tool)?.arguments,
      typeof shown === "string" ? parseContainer(shown) : shown,
    );
    const tidy = this.#tidy.get(tool) ?? TIDY_STANDARD;
    const text = known == null || known === UNKNOWN ? undefined : faithfulJson(known, tidy(at));
    if (text === undefined) return { tool, input: "null", access, at };
    const signature = this.#hash("signature", `${tool}\n${text}`);
    return { tool, signature, input: text, access: accessGiven(access, text), at };
  }

  finish({ tool, signature, input, access, at }: BegunCall, ending: Ending): StepDigests {
    const rules = this.#tools.get(tool) ?? {};
    const named = ending.errorClass || className(ending.thrown);
    const failed = "thrown" in ending || named !== undefined || ending.failed;
    const seen = whatWasSeen(ending, rules);
    const unknown = seen === UNKNOWN || seen === REDACTED;
    const reading = unknown ? undefined : readResult(seen, input, failed, rules.acknowledges, at);
    const { text = "", cause, acknowledges, isBare, count, mayBeAnAnswer } = reading ?? {};
    const isFailure = reading ? cause !== undefined : failed;
    const unnamed = cause === undefined ? "error" : `error:${this.#hash("error", cause).slice(0, 8)}`;
    const hints = String(adjusted(hintsIn, ending.thrown));
    const failure = isFailure ? [...endsOf(text), named, hints].join("\n").toLowerCase() : "";
    return {
      signature,
      result: reading && (acknowledges || isBare ? this.#tied(signature, text) : this.#hash("result", text)),
      error_class: isFailure ? (named ?? unnamed) : undefined,
      normalizer: this.normalizer,
      acknowledged: acknowledges || undefined,
      access,
      unanswered: isUnanswered(failure) || undefined,
      slept_s: sleptS(tool, input),
      count,
      found_nothing: (isFailure ? mayBeAnAnswer || isNotFound(failure) : text === NOTHING_FOUND) || undefined,
      detailed: (isFailure && isDetailed(text)) || undefined,
    };
  }

  /** For `model_call.reply`: a model's text, text parts or structured answer. None if it is blank. */
  reply(message: unknown): string | undefined {
    return this.#message("reply", message);
  }

  /** For `user_input.signature`: what a person or a harness said. None if it is blank. */
  userInput(message: unknown): string | undefined {
    return this.#message("input", message);
  }

  #message(purpose: string, message: unknown): string | undefined {
    const text = message == null ? undefined : readMessage(message);
    return !text || text === "[]" || text === REDACTED ? undefined : this.#hash(purpose, text);
  }

  #tied(signature: string | undefined, text: string): string | undefined {
    return signature && this.#hash("acknowledgement", `${signature}\n${text}`);
  }

  #hash(purpose: string, text: string): string {
    return createHmac("sha256", this.#key).update(`${purpose}\n${text}`).digest("hex").slice(0, 16);
  }
}

function whatWasSeen(ending: Ending, rules: Normalizer): unknown {
  if ("thrown" in ending)
    return adjusted((error) => (error instanceof Error ? error.message : error), ending.thrown);
  return "result" in ending ? adjusted(rules.result, ending.result) : UNKNOWN;
}

/** An error's class, code and HTTP status, and those of its causes. */
function hintsIn(error: unknown, depth = 3): string {
  if (!(error instanceof Error) || depth === 0) return "";
  const { code = "", status = "", statusCode = status } = error as Error & Record<string, unknown>;
  return `${className(error) ?? ""} ${code} status ${statusCode} ${hintsIn(error.cause, depth - 1)}`;
}

function adjusted(adjust: ((value: unknown) => unknown) | undefined, value: unknown): unknown {
  try {
    return adjust ? adjust(value) : value;
  } catch {
    return UNKNOWN; // The user's code. Without it nothing is known, which raises no alarm.
  }
}

function argumentFilter({ ignore = [], keep = [] }: Normalizer): (at?: number) => Tidy {
  const kept = keep.map(plainName);
  const ignored = ignore.map(plainName);
  const noise = [...ARGUMENT_NOISE, ...ignored];
  const unkept = (names: string[]) => names.filter((name) => !kept.includes(name));
  return onlyTheWork(
    unkept(noise),
    unkept([...noise, ...CAPTIONS]),
    DATES.filter((name) => !ignored.includes(name)),
  );
}

function settings({ version = 1, ignore, keep, acknowledges }: Normalizer): unknown[] {
  return [version, new Set(ignore), new Set(keep), acknowledges];
}

function mapValues<T, U>(map: Map<string, T>, change: (value: T) => U): Map<string, U> {
  return new Map([...map].map(([name, value]) => [name, change(value)]));
}
