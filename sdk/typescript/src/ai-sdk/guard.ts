/** The guard, in the SDK's loop. The server judges the run; the counts and words are Python's guard's. */

import type * as ai from "ai";
import type { Services } from "../client.ts";
import { className } from "../errors.ts";
import { type EventType, type Fields, GUARD_NOTE_PREFIX, uniqueId, type Verdict } from "../events.ts";
import { currentRun, type Run } from "../run.ts";

const MAX_NUDGES = 2;
const STEPS_BETWEEN_NUDGES = 2;
const ANSWERS_REMEMBERED = 64;
// A tool's name comes from whoever serves the tool, so only a plain one is repeated to the model.
const PLAIN_NAME = /^[A-Za-z0-9_.:-]{1,64}$/;
const ADVICE = "Doing it again will not help. Change your approach, or stop and say what is blocking you.";
const WHY_STOPPED = { stuck_loop: "it kept repeating itself", over_budget: "it is over its budget" };

const DEFAULT_WAIT_S = 0.5;
const LONGEST_WAIT_S = 60;
const REMEMBERED_RUNS = 1000;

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
class GuardState {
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

type StreamPart = ai.TextStreamPart<ai.ToolSet>;

export interface GuardOptions extends Permission {
  /** Only log and report what it would have done. */
  shadow?: boolean;
  /** Asked before each action. The agent waits for it. */
  approve?: (decision: Decision) => boolean | PromiseLike<boolean>;
  /** How long a step may wait for the server's verdicts. Default: 0.5. */
  waitS?: number;
}

/** Thrown by a call whose run is ended before its first step, where the SDK has no other way to stop. */
export class GuardStop extends Error {
  override readonly name = "GuardStop";
  readonly verdict: Decision["verdict"];

  constructor({ text, verdict }: Decision) {
    super(text);
    this.verdict = verdict;
  }
}

/** By run id, so that a run keeps its count after an approval, and a loop its count from call to call. */
const earlier = new Map<string, { state: GuardState; isPaused: boolean }>();
const optionsOf = new WeakMap<Run, GuardOptions>();
const stopsAfter = new WeakMap<object, Decision>();

/** The verdict on which a guard ended the call that gave this result, if one did. */
export async function stoppedByGuard(result: {
  steps: readonly object[] | PromiseLike<readonly object[]>;
}): Promise<Decision["verdict"] | undefined> {
  return stopsAfter.get((await result.steps).at(-1) ?? {})?.verdict;
}

export function checkGuardOptions({ stopAfter, waitS = DEFAULT_WAIT_S }: GuardOptions): void {
  if (stopAfter != null && !(Number.isInteger(stopAfter) && stopAfter >= 0))
    throw new RangeError("runvitals: a guard's stopAfter must be a whole number of steps, from 0");
  if (!(waitS > 0 && waitS <= LONGEST_WAIT_S))
    throw new RangeError(`runvitals: a guard's waitS must be above 0, and at most ${LONGEST_WAIT_S}`);
}

/** A child inherits its parent's. */
export function guardOptionsFor({ guard }: { guard?: GuardOptions }): GuardOptions | undefined {
  const parent = currentRun();
  return guard ?? (parent && optionsOf.get(parent));
}

/** A chat keeps its history from the stream, where the SDK has a part for a message between two steps. */
export function notesInStream(guard: () => Guard | undefined): TransformStream<StreamPart, StreamPart> {
  let stepNumber = -1;
  return new TransformStream({
    transform(part, stream) {
      const message = part.type === "start-step" && guard()?.noteBefore(++stepNumber);
      if (message) stream.enqueue({ type: "steering-message", id: uniqueId(), message, stepNumber });
      stream.enqueue(part);
    },
  });
}

/** Guards one SDK call. If anything in it fails, the agent goes on. */
export class Guard {
  stop: Decision | undefined;
  readonly #run: Run;
  readonly #services: Services;
  readonly #options: GuardOptions;
  readonly #state: GuardState;
  readonly #hasPast: boolean;
  #beginsATurn: boolean;
  /** By the number of the step that is to carry each. The SDK may prepare a step twice. */
  readonly #notes = new Map<number, string>();

  /** A run with no past has no verdict worth waiting for before its first step. */
  constructor(run: Run, services: Services, options: GuardOptions, hasPast: boolean) {
    const { state = new GuardState(), isPaused = false } = earlier.get(run.id) ?? {};
    earlier.delete(run.id);
    this.#beginsATurn = hasPast && !isPaused;
    optionsOf.set(run, options);
    run.observer = (type, fields) => state.note(type, fields);
    this.#run = run;
    this.#services = services;
    this.#options = options;
    this.#state = state;
    this.#hasPast = hasPast;
  }

  /** The last stop condition, asked only when the model would otherwise be asked again. */
  async ends(steps: object[]): Promise<boolean> {
    const decision = await this.#consult(this.#options);
    if (decision?.action === "nudge") this.#notes.set(steps.length, decision.text);
    if (decision?.action !== "stop") return false;
    this.stop = decision;
    stopsAfter.set(steps.at(-1) ?? {}, decision);
    return true;
  }

  /** The caller's `prepareStep`, with any note after the messages that it chose. */
  prepareStep(theirs: ai.PrepareStepFunction<ai.ToolSet> | undefined): ai.PrepareStepFunction<ai.ToolSet> {
    return async (step) => {
      if (step.stepNumber === 0 && this.#hasPast && !this.#notes.has(0)) {
        const { nudge, stopAfter } = this.#options;
        const mayStop = this.#beginsATurn && this.#state.hasLoopedOn;
        const decision = await this.#consult(mayStop ? { nudge, stopAfter } : { nudge });
        if (decision?.action === "stop") {
          this.stop = decision;
          throw new GuardStop(decision);
        }
        if (decision) this.#notes.set(0, decision.text);
      }
      const prepared = await theirs?.(step);
      const note = this.noteBefore(step.stepNumber);
      return note ? { ...prepared, messages: [...(prepared?.messages ?? step.messages), note] } : prepared;
    };
  }

  noteBefore(stepNumber: number): ai.UserModelMessage | undefined {
    const content = this.#notes.get(stepNumber);
    return content === undefined ? undefined : { role: "user", content };
  }

  /** Claude refuses a history that lacks a message which it has seen, so the caller must get the note back. */
  keepNote({ stepNumber, response }: ai.StepResult<ai.ToolSet>): void {
    const note = this.noteBefore(stepNumber);
    if (note) (response.messages as ai.ModelMessage[]).unshift(note);
  }

  /** The call is over. Another may come under its id, if it was given one or has paused. */
  end(isPaused: boolean): void {
    if (!isPaused && !this.#hasPast) return;
    earlier.set(this.#run.id, { state: this.#state, isPaused });
    const [oldest = ""] = earlier.keys();
    if (earlier.size > REMEMBERED_RUNS) earlier.delete(oldest);
  }

  /** What to do. A decision in shadow, or one that the owner refuses, is only reported. */
  async #consult(permission: Permission): Promise<Decision | undefined> {
    const { log, verdictsOf } = this.#services;
    const verdicts = await verdictsOf(this.#run.id, this.#options.waitS ?? DEFAULT_WAIT_S);
    if (this.#beginsATurn) log.contain(() => this.#state.beginTurn(verdicts ?? []));
    this.#beginsATurn = false;
    const decision = verdicts && log.contain(() => this.#state.decide(verdicts, permission));
    if (!decision) return undefined;
    const { action, verdict } = decision;
    const isApproved = await this.#isApproved(decision);
    if (!isApproved && !this.#options.shadow && action === "stop") this.#state.overrule(decision);
    const shadow = this.#options.shadow || !isApproved || undefined;
    this.#services.emitterFor(this.#run.id)("guard_acted", { action, verdict, shadow });
    if (!shadow) return decision;
    log.warn(
      `shadow ${action}`,
      `the guard would have made a ${action} in run ${this.#run.id}, on ${verdict}`,
    );
    return undefined;
  }

  async #isApproved(decision: Decision): Promise<boolean> {
    try {
      return !this.#options.approve || Boolean(await this.#options.approve({ ...decision }));
    } catch (error) {
      this.#services.log.warn(
        "approve",
        `the guard's approve callback threw ${className(error) ?? "an error"}`,
      );
      return false;
    }
  }
}
