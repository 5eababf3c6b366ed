/**
 * Which calls would repeat an effect. The rules are tables/checks/inferred.py's, kept here too because a
 * payment must not wait on a server that may be away or a step behind.
 */

import type { Access } from "../digests/effects.ts";
import type { EventType, Fields } from "../events.ts";

const REMEMBERED_CALLS = 64;
const SHELL =
  /^(?:(?:.*[_.:-])?(?:bash|z?sh|(?:power)?shell|terminal)(?:[_.-].*)?|(?:exec(?:ute)?|run)[_-]?(?:command|cmd)|exec|cmd)$/i;
// The first kind that has a word in the name wins.
const WORDS: [Access, string][] = [
  ["read", "get list read search find fetch query check view show describe lookup"],
  ["write", "update upsert set write edit modify replace patch put save delete remove cancel move rename"],
  [
    "add",
    "send post create book refund charge pay transfer submit publish insert add place reply invite append",
  ],
];
// Typing, arithmetic, and an agent's notes to itself.
const NO_ACCESS =
  /\b(?:send (?:keys?|keystrokes|input)|stdin|calculator|add (?:two )?numbers|todo write|write todos|update plan)\b/;
// A question, or a name in which the word of adding is a noun.
const ASKS = /^(?:(?:can|is|has)\b|(?:book|refund|charge|transfer|place) (?:info|details|status|history)$)/;

export type Repeat = "unsafe_retry" | "duplicate_effect";

interface Attempts {
  /** As its last attempt declared it. */
  access?: Access;
  /** Set until somebody looks: the batch of the attempt that got no answer. */
  unansweredIn?: unknown;
  /** It succeeded, with nothing since but reads and failures. */
  isDone?: boolean;
}

export class Adds {
  /** The tools that the server's policy is known to call adds. */
  readonly ruled = new Set<unknown>();
  readonly #bySignature = new Map<unknown, Attempts>();
  readonly #inFlight = new Map<unknown, unknown>();
  #progress: unknown;

  /** A name alone is too weak a sign to hold a duplicate. */
  wouldRepeat(tool: string, signature: string | undefined, declared: Access | undefined): Repeat | undefined {
    const earlier = this.#bySignature.get(signature);
    const access = this.ruled.has(tool) ? "add" : (declared ?? earlier?.access);
    if (!signature || (access ?? accessByName(tool)) !== "add") return undefined;
    if (earlier?.unansweredIn || [...this.#inFlight.values()].includes(signature)) return "unsafe_retry";
    return earlier?.isDone && access ? "duplicate_effect" : undefined;
  }

  note(type: EventType, fields: Fields): void {
    if (fields.progress && fields.progress !== this.#progress) this.#forgetSuccesses();
    this.#progress = fields.progress ?? this.#progress;
    if (type === "action_started") this.#inFlight.set(fields.call_id, fields.signature);
    if (type === "action") this.#noteCall(fields);
  }

  /** They may ask for the same thing again, and have seen what failed. */
  hearAPerson(): void {
    this.#bySignature.clear();
    this.#inFlight.clear();
  }

  #noteCall(call: Fields): void {
    const { tool, signature, access, unanswered, batch } = call;
    this.#inFlight.delete(call.call_id);
    const kind = this.ruled.has(tool) ? "add" : (access ?? accessByName(String(tool)));
    if (call.error_class && !(kind === "read" ? call.found_nothing : unanswered)) return;
    if (kind === "read") {
      // A look beside the attempt shows nothing.
      for (const add of this.#bySignature.values())
        if (add.unansweredIn !== batch) add.unansweredIn = undefined;
      return;
    }
    if (!unanswered) this.#forgetSuccesses();
    const isDone = !unanswered || this.#bySignature.get(signature)?.isDone;
    this.#bySignature.delete(signature);
    this.#bySignature.set(signature, {
      access: access as Access,
      isDone,
      unansweredIn: unanswered && (batch ?? true),
    });
    const [settled] = [...this.#bySignature].find(([, add]) => !add.unansweredIn) ?? this.#bySignature.keys();
    if (this.#bySignature.size > REMEMBERED_CALLS) this.#bySignature.delete(settled);
  }

  #forgetSuccesses(): void {
    for (const add of this.#bySignature.values()) add.isDone = false;
  }
}

function accessByName(tool: string): Access | undefined {
  const name = tool.replace(/^mcp__.+?__/, ""); // a server's name says nothing of its tools
  const words = (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((word) => word.toLowerCase());
  if (SHELL.test(name) || NO_ACCESS.test(words.join(" ")) || /(?:^|__|[.:/])add$/i.test(name))
    return undefined;
  if (ASKS.test(words.join(" "))) return "read";
  return WORDS.find(([, own]) => own.split(" ").some((word) => words.includes(word)))?.[0];
}
