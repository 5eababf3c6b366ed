/** When a guard nudges or stops. The server judges the run; the counts and words are tables/guarding.py's. */

import type { EventType, Fields } from "../events.ts";
import { GUARD_NOTE_PREFIX, type Verdict } from "../verdicts.ts";

const MAX_NUDGES = 2;
const STEPS_BETWEEN_NUDGES = 2;
const ANSWERS_REMEMBERED = 64;
// A tool's name comes from whoever serves the tool, so only a plain one is repeated to the model.
const PLAIN_NAME = /^[A-Za-z0-9_.:-]{1,64}$/;
const ADVICE = "Doing it again will not help. Change your approach, or stop and say what is blocking you.";
const WHY_STOPPED = { stuck_loop: "it kept repeating itself", over_budget: "it is over its budget" };

export interface Permission {
  /** Tell the model of a loop. Default: true. */
  nudge?: boolean;
  /** Steps without recovery before the run is ended. Default: never. */
  stopAfter?: number;
  stopOverBudget?: boolean;
}

export interface Decision {
  runId: string;
  action: "nudge" | "stop";
  verdict: keyof typeof WHY_STOPPED;
  /** The note for the model, or why the run ends. */
  text: string;
}

/** What a guard keeps of one run. */
export class GuardState {
  #steps = 0;
  #loopSeenAt: number | undefined;
  #nudges = 0;
  #nudgedAt = 0;
  #stopped = false;
  #budgetWaived = false;
  #answers: Fields[] = [];
  #lastInput: unknown;
  /** The last step was new, or has no digest. A verdict says so only once the loop has cleared. */
  #mayBeGettingOut = false;

  note(type: EventType, fields: Fields = {}): void {
    if (type === "action") {
      const { signature, result, error_class } = fields;
      const isNew = this.#isNew({ result, error_class });
      this.#mayBeGettingOut = !signature || (result ? isNew : !error_class);
    } else if (type === "model_call" && fields.reply) {
      this.#mayBeGettingOut = this.#isNew({ result: fields.reply });
    } else if (type === "user_input" && !fields.automatic) {
      // If a loop outlasts the same words again, the server has taken them for a harness's.
      const isSame = fields.signature !== undefined && fields.signature === this.#lastInput;
      this.#lastInput = fields.signature;
      if (!isSame && this.#loopSeenAt !== undefined) this.#loopSeenAt = this.#nudgedAt = this.#steps;
    }
  }

  /** The run begins afresh. Its counts go on only if a loop has come with it, in `verdicts`. */
  beginTurn(verdicts: Verdict[]): void {
    this.#stopped = this.#budgetWaived = false;
    if (standing(verdicts, "loop", "stuck_loop")) return;
    this.#loopSeenAt = undefined;
    this.#nudges = 0;
  }

  /** Whether a standing loop has gone on since a person last spoke. A late verdict may not know of them. */
  get hasLoopedOn(): boolean {
    return this.#loopSeenAt !== undefined && this.#steps > this.#loopSeenAt;
  }

  /** Call it when the model is about to be asked. Each decision is returned once. */
  decide(verdicts: Verdict[], { nudge = true, stopAfter, stopOverBudget }: Permission): Decision | undefined {
    if (this.#stopped) return undefined;
    const overBudget = standing(verdicts, "spend", "over_budget");
    if (overBudget && stopOverBudget && !this.#budgetWaived) return this.#stop(overBudget, "over_budget");
    if (verdicts.some(({ check, to }) => check === "loop" && to === "working")) this.#loopSeenAt = undefined;
    const loop = standing(verdicts, "loop", "stuck_loop");
    if (!loop) return undefined;
    const isFresh = this.#loopSeenAt === undefined;
    this.#loopSeenAt ??= this.#steps;
    if (this.#mayBeGettingOut) return undefined;
    const isSpent = this.#steps - this.#loopSeenAt >= (stopAfter ?? Infinity);
    if (isSpent && !mayBeWork(loop, this.#answers.at(-1))) return this.#stop(loop, "stuck_loop");
    const isDue = isFresh || this.#nudges === 0 || this.#steps - this.#nudgedAt >= STEPS_BETWEEN_NUDGES;
    if (!nudge || !isDue || this.#nudges >= MAX_NUDGES) return undefined;
    this.#nudges += 1;
    this.#nudgedAt = this.#steps;
    const text = `${GUARD_NOTE_PREFIX} ${whatRepeats(loop)} ${ADVICE}`;
    return { runId: loop.run_id, action: "nudge", verdict: "stuck_loop", text };
  }

  /** The owner refused a stop. A loop gets its steps afresh, and a budget is not raised again. */
  overrule({ verdict }: Decision): void {
    this.#stopped = false;
    if (verdict === "over_budget") this.#budgetWaived = true;
    else this.#loopSeenAt = this.#steps;
  }

  /** Counts the step, too. */
  #isNew({ result, error_class }: Fields): boolean {
    const repeats = (seen: Fields) =>
      seen.result === result || (error_class && seen.error_class === error_class);
    const isNew = !this.#answers.some(repeats);
    this.#answers = [...this.#answers.slice(1 - ANSWERS_REMEMBERED), { result, error_class }];
    this.#steps += 1;
    return isNew;
  }

  #stop({ run_id }: Verdict, verdict: Decision["verdict"]): Decision {
    this.#stopped = true;
    const text = `${GUARD_NOTE_PREFIX} The guard ended this run, because ${WHY_STOPPED[verdict]}.`;
    return { runId: run_id, action: "stop", verdict, text };
  }
}

/** A policy that makes a verdict no alarm also keeps the guard from acting on it. */
function standing(verdicts: Verdict[], check: string, to: string): Verdict | undefined {
  return verdicts.find(
    (verdict) =>
      verdict.check === check && verdict.to === to && ["warning", "critical"].includes(verdict.severity),
  );
}

/** Seven clicks on "next month", a quick poller, and a build that passes after each edit look just like these. */
function mayBeWork({ evidence, severity }: Verdict, last: Fields | undefined): boolean {
  if (evidence.despite_writes === true && !last?.error_class) return true;
  return evidence.acknowledged === true || (evidence.rule === "restart" && severity === "warning");
}

function whatRepeats({ evidence }: Verdict): string {
  const tools = [...new Set([evidence.tools ?? evidence.tool ?? ""].flat().map(String))];
  const names = tools.every((tool) => PLAIN_NAME.test(tool)) ? ` (${tools.join(", ")})` : "";
  switch (evidence.rule) {
    case "cycle":
      return `You are repeating the same tool calls${names}, and they bring nothing new.`;
    case "reply":
      return "You are giving the same reply again and again.";
    case "restart":
      return "This task has been started several times, and has got no further.";
    default:
      return `Your recent tool calls${names} keep bringing back answers that you have already had.`;
  }
}
