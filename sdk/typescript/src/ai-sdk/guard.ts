/** Carries out a guard's decisions in the SDK's loop. */

import type {
  ModelMessage,
  PrepareStepFunction,
  StepResult,
  TextStreamPart,
  ToolSet,
  UserModelMessage,
} from "ai";
import { className } from "../errors.ts";
import { uniqueId } from "../events.ts";
import { currentRun, type Run } from "../run.ts";
import type { Services } from "../services.ts";
import { type Decision, GuardState, type Permission } from "./guarding.ts";

const DEFAULT_WAIT_S = 0.5;
const LONGEST_WAIT_S = 60;
const REMEMBERED_RUNS = 1000;

type StreamPart = TextStreamPart<ToolSet>;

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
  prepareStep(theirs: PrepareStepFunction<ToolSet> | undefined): PrepareStepFunction<ToolSet> {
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

  noteBefore(stepNumber: number): UserModelMessage | undefined {
    const content = this.#notes.get(stepNumber);
    return content === undefined ? undefined : { role: "user", content };
  }

  /** Claude refuses a history that lacks a message which it has seen, so the caller must get the note back. */
  keepNote({ stepNumber, response }: StepResult<ToolSet>): void {
    const note = this.noteBefore(stepNumber);
    if (note) (response.messages as ModelMessage[]).unshift(note);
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
