/** The one place where content becomes digests. They equal the Python client's. */

import { createHmac } from "node:crypto";
import { className } from "../errors.ts";
import { canonicalJson, faithfulJson, parseContainer, type Tidy } from "./canonical.ts";
import { ARGUMENT_NOISE, CAPTIONS, onlyTheWork, plainName } from "./noise.ts";
import { readMessage, readResult } from "./results.ts";

const VERSION = 2;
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
}

export interface StepDigests {
  signature?: string;
  result?: string;
  errorClass?: string;
  /** The result only confirms the call. */
  acknowledged?: true;
  normalizer: string;
}

const TIDY_STANDARD = argumentFilter({});

/** Keyed digests of tool calls and other values. No method throws. */
export class Digester {
  readonly normalizer: string;
  readonly #key: string;
  readonly #tools: Map<string, Normalizer>;
  readonly #tidy: Map<string, Tidy>;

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
   * Absent, empty, redacted or hidden input gives no signature.
   */
  begin(tool: string, input?: unknown): BegunCall {
    const shown = input === "" || input === REDACTED ? undefined : input;
    const known = adjusted(
      this.#tools.get(tool)?.arguments,
      typeof shown === "string" ? parseContainer(shown) : shown,
    );
    const tidy = this.#tidy.get(tool) ?? TIDY_STANDARD;
    const text = known == null || known === UNKNOWN ? undefined : faithfulJson(known, tidy);
    if (text === undefined) return { tool, input: "null" };
    return { tool, signature: this.#hash("signature", `${tool}\n${text}`), input: text };
  }

  finish({ tool, signature, input }: BegunCall, ending: Ending): StepDigests {
    const { normalizer } = this;
    const rules = this.#tools.get(tool) ?? {};
    const named = ending.errorClass || className(ending.thrown);
    const failed = "thrown" in ending || named !== undefined || ending.failed;
    const seen = whatWasSeen(ending, rules);
    const unknown = seen === UNKNOWN || seen === REDACTED;
    const reading = unknown ? undefined : readResult(seen, input, failed, rules.acknowledges);
    if (!reading) {
      return { signature, errorClass: named ?? (failed ? "error" : undefined), normalizer };
    }

    const { text, cause, acknowledges, isBare } = reading;
    const result =
      acknowledges || isBare
        ? signature && this.#hash("acknowledgement", `${signature}\n${text}`)
        : this.#hash("result", text);
    const errorClass =
      cause === undefined ? undefined : (named ?? `error:${this.#hash("error", cause).slice(0, 8)}`);
    return { signature, result, errorClass, acknowledged: acknowledges || undefined, normalizer };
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

  #hash(purpose: string, text: string): string {
    return createHmac("sha256", this.#key).update(`${purpose}\n${text}`).digest("hex").slice(0, 16);
  }
}

function whatWasSeen(ending: Ending, rules: Normalizer): unknown {
  if ("thrown" in ending)
    return adjusted((error) => (error instanceof Error ? error.message : error), ending.thrown);
  return "result" in ending ? adjusted(rules.result, ending.result) : UNKNOWN;
}

function adjusted(adjust: ((value: unknown) => unknown) | undefined, value: unknown): unknown {
  try {
    return adjust ? adjust(value) : value;
  } catch {
    return UNKNOWN; // The user's code. Without it nothing is known, which raises no alarm.
  }
}

function argumentFilter({ ignore = [], keep = [] }: Normalizer): Tidy {
  const kept = keep.map(plainName);
  const noise = [...ARGUMENT_NOISE, ...ignore.map(plainName)];
  const unkept = (names: string[]) => names.filter((name) => !kept.includes(name));
  return onlyTheWork(unkept(noise), unkept([...noise, ...CAPTIONS]));
}

function settings({ version = 1, ignore, keep, acknowledges }: Normalizer): unknown[] {
  return [version, new Set(ignore), new Set(keep), acknowledges];
}

function mapValues<T, U>(map: Map<string, T>, change: (value: T) => U): Map<string, U> {
  return new Map([...map].map(([name, value]) => [name, change(value)]));
}
