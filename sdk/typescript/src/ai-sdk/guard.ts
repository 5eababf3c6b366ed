/** The guard, in the SDK's loop. The server judges the run; the counts and words are Python's guard's. */

import type * as ai from "ai";
import type { Services } from "../client.ts";
import type { Access } from "../digests/effects.ts";
import { className } from "../errors.ts";
import {
  type EventType,
  type Fields,
  GUARD_NOTE_PREFIX,
  type News,
  now,
  uniqueId,
  type Verdict,
} from "../events.ts";
import { currentRun, type Run } from "../run.ts";
import { Adds, type Repeat } from "./adds.ts";

const MAX_NUDGES = 2;
const STEPS_BETWEEN_NUDGES = 2;
const ANSWERS_REMEMBERED = 64;
// A tool's name comes from whoever serves the tool, so only a plain one is repeated to the model.
const PLAIN_NAME = /^[A-Za-z0-9_.:-]{1,64}$/;
const ADVICE = "Doing it again will not help. Change your approach, or stop and say what is blocking you.";
const WHY_STOPPED = {
  stuck_loop: "it kept repeating itself",
  over_budget: "it is over its budget",
  ordered: "a person ordered it",
};
const WHY_HELD = {
  unsafe_retry:
    "got no answer earlier, so it may already have happened. Look first whether it did, or ask a person.",
  duplicate_effect: "succeeded earlier, so it has already happened. Ask a person before you do it again.",
};

const DEFAULT_WAIT_S = 0.5;
const LONGEST_WAIT_S = 60;
const REMEMBERED_RUNS = 1000;

export interface Permission {
  /** Tell the model of a loop. Default: true. */
  nudge?: boolean;
  /** Steps without recovery before the run is ended. Default: never. */
  stopAfter?: number;
  stopOverBudget?: boolean;
  /** Keep a call from repeating an effect. Default: true. */
  hold?: boolean;
  /** Obey a person's order, from the page or the API, to stop or to pass on a note. */
  remote?: boolean;
}

export interface Decision {
  runId: string;
  action: "nudge" | "stop" | "hold";
  verdict: keyof typeof WHY_STOPPED | Repeat;
  /** The note for the model, a held call's result, or why the run ends. */
  text: string;
  /** The id of the order that it carries out. */
  order?: string;
}

/** What a guard keeps of one run. */
class GuardState {
  readonly adds = new Adds();
  /** The server repeats an order until it hears that it was carried out. */
  readonly #knownOrders = new Set<string>();
  /** The last step that was an earlier call again, with the same answer. */
  #callRepeatedAt = -Infinity;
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
    this.adds.note(type, fields);
    if (type === "action") {
      const { signature, result, error_class } = fields;
      const isAgain = this.#answers.some((seen) => seen.signature === signature && seen.result === result);
      const isNew = this.#isNew({ signature, result, error_class });
      if (isAgain) this.#callRepeatedAt = this.#steps;
      this.#mayBeGettingOut = !signature || (result ? isNew : !error_class);
    } else if (type === "model_call" && fields.reply) {
      this.#mayBeGettingOut = this.#isNew({ result: fields.reply });
    } else if (type === "user_input" && !fields.automatic) {
      // If a loop outlasts the same words again, the server has taken them for a harness's.
      const isSame = fields.signature !== undefined && fields.signature === this.#lastInput;
      this.#lastInput = fields.signature;
      if (!isSame) this.adds.hearAPerson();
      if (!isSame && this.#loopSeenAt !== undefined) this.#loopSeenAt = this.#nudgedAt = this.#steps;
    }
  }

  /** The run begins afresh. Its counts go on only if a loop has come with it, in `verdicts`. */
  beginTurn({ verdicts, orders }: News): void {
    for (const { order_id } of orders) this.#knownOrders.add(order_id); // They were meant for the last one.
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
  decide(news: News, { nudge = true, stopAfter, stopOverBudget, remote }: Permission): Decision | undefined {
    const { verdicts } = news;
    for (const { check, evidence } of verdicts) {
      if (check === "effect" && evidence.access_from === "policy") this.adds.ruled.add(evidence.tool);
    }
    if (this.#stopped) return undefined;
    const ordered = remote && this.#obey(news);
    if (ordered) return ordered;
    const overBudget = standing(verdicts, "spend", "over_budget");
    if (overBudget && stopOverBudget && !this.#budgetWaived) return this.#stop(overBudget, "over_budget");
    if (verdicts.some(({ check, to }) => check === "loop" && to === "working")) this.#loopSeenAt = undefined;
    const loop = standing(verdicts, "loop", "stuck_loop");
    if (!loop) return undefined;
    const isFresh = this.#loopSeenAt === undefined;
    this.#loopSeenAt ??= this.#steps;
    if (this.#mayBeGettingOut && loop.evidence.rule !== "talk") return undefined;
    const isSpent = this.#steps - this.#loopSeenAt >= (stopAfter ?? Infinity);
    const hasRepeatedCall = this.#callRepeatedAt > this.#loopSeenAt - Number(loop.evidence.window ?? 1);
    if (isSpent && !mayBeWork(loop, hasRepeatedCall)) return this.#stop(loop, "stuck_loop");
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
    else if (verdict === "stuck_loop") this.#loopSeenAt = this.#steps;
  }

  /** A stop goes first. Each model call takes one note. */
  #obey({ orders }: News): Decision | undefined {
    const unknown = orders.filter(({ order_id }) => !this.#knownOrders.has(order_id));
    const order =
      unknown.find(({ action }) => action === "stop") ?? unknown.find(({ action }) => action === "note");
    if (!order) return undefined;
    this.#knownOrders.add(order.order_id);
    if (order.action === "stop") return { ...this.#stop(order, "ordered"), order: order.order_id };
    const text = `${GUARD_NOTE_PREFIX} A person who watches this run says: ${order.note ?? ""}`;
    return { runId: order.run_id, action: "nudge", verdict: "ordered", text, order: order.order_id };
  }

  /** Counts the step, too. */
  #isNew(answer: Fields): boolean {
    const { result, error_class } = answer;
    const repeats = (seen: Fields) =>
      seen.result === result || (error_class && seen.error_class === error_class);
    const isNew = !this.#answers.some(repeats);
    this.#answers = [...this.#answers.slice(1 - ANSWERS_REMEMBERED), answer];
    this.#steps += 1;
    return isNew;
  }

  #stop({ run_id }: { run_id: string }, verdict: keyof typeof WHY_STOPPED): Decision {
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

/** Seven clicks on "next month", a quick poller, and a batch of lookups look just like these. */
function mayBeWork({ evidence, severity }: Verdict, hasRepeatedCall: boolean): boolean {
  if (evidence.rule === "talk" || (evidence.rule === "stale" && !hasRepeatedCall)) return true;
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
    case "talk":
      return "You keep answering in words, and no longer call any tool.";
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

  /** Call it before a call is reported. If it may be held, this resolves to the text that the model then gets. */
  hold(tool: string, input: unknown, declared?: Access): Promise<string | undefined> | undefined {
    if (this.#options.hold === false) return undefined;
    const { signature, access } = this.#services.digester.begin(tool, input, { at: now(), access: declared });
    const verdict = this.#state.adds.wouldRepeat(tool, signature, access);
    if (!verdict) return undefined;
    const text = `${GUARD_NOTE_PREFIX} This call was not made. The same call ${WHY_HELD[verdict]}`;
    return this.#enact({ runId: this.#run.id, action: "hold", verdict, text }).then((held) => held?.text);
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
        const { nudge, stopAfter, remote } = this.#options;
        const mayStop = this.#beginsATurn && this.#state.hasLoopedOn;
        const decision = await this.#consult(mayStop ? { nudge, stopAfter, remote } : { nudge, remote });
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

  async #consult(permission: Permission): Promise<Decision | undefined> {
    const { log, newsOf } = this.#services;
    const news = await newsOf(this.#run.id, this.#options.waitS ?? DEFAULT_WAIT_S);
    if (this.#beginsATurn) log.contain(() => this.#state.beginTurn(news ?? { verdicts: [], orders: [] }));
    this.#beginsATurn = false;
    const remote = permission.remote && !this.#options.shadow;
    const decision = news && log.contain(() => this.#state.decide(news, { ...permission, remote }));
    return decision && this.#enact(decision);
  }

  /** A decision in shadow, or one that the owner refuses, is only reported. */
  async #enact(decision: Decision): Promise<Decision | undefined> {
    const { action, verdict, order } = decision;
    const isApproved = await this.#isApproved(decision);
    if (!isApproved && !this.#options.shadow && action === "stop") this.#state.overrule(decision);
    const shadow = this.#options.shadow || !isApproved || undefined;
    this.#services.emitterFor(this.#run.id)("guard_acted", { action, verdict, shadow, order_id: order });
    if (!shadow) return decision;
    this.#services.log.warn(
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
