/** A run: what it declares, what it reports, and how it stops. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { type Call, type CallOptions, Calls, type ModelCallOptions, modelCallFields } from "./calls.ts";
import type { Services } from "./client.ts";
import { className, interruption } from "./errors.ts";
import { type Emit, type Fields, GUARD_NOTE_PREFIX, now, type StopCause } from "./events.ts";
import { Lease, type LeaseOptions, Presence } from "./presence.ts";

export interface RunOptions {
  /** Default: a random id. Give the same one to resume after an approval or a restart. */
  runId?: string;
  taskClass?: string;
  labels?: Record<string, string>;
  /** The deadline, from now. A child gets no more than its parent has left, less the parent's margin. */
  timeoutS?: number;
  deadlineAt?: Date;
  /** How long the work should take. */
  estimateS?: number;
  /** Time kept back before the deadline, for cleaning up. */
  marginS?: number;
  maxSteps?: number;
  maxTokens?: number;
  /** Passing one makes the run `over_budget`. */
  budgetTokens?: number;
  budgetUsd?: number;
  budgetSteps?: number;
  /** The tool by which the model says that it is done. */
  doneTool?: string;
  stopPolicyVersion?: string;
  traceId?: string;
  /** For a parent in another process. */
  parentRunId?: string;
  /** Default: the parent's, else `parentRunId`, else the run's own id. */
  chainId?: string;
  /** A child that may outlive its parent, which neither waits for it nor passes on its deadline. */
  detached?: boolean;
  /** @internal Its guard obeys orders. */
  remote?: boolean;
  /** Looks for the deliverable once the run claims success. */
  outcome?: () => boolean | PromiseLike<boolean>;
  /** Set it where `Run.outcome` is called later, or elsewhere. Default: whether there is an `outcome`. */
  expectsOutcome?: boolean;
}

export interface RetryPolicy {
  name: string;
  /** Error classes, or `"*"` for any. */
  errors: string[];
  /** The first call included. */
  maxAttempts: number;
  intervalS: number;
  backoffRate?: number;
  maxDelayS?: number;
  /** The share by which a wait may fall short, from 0 to 1. */
  jitter?: number;
}

/** In epoch seconds; infinite for a run with no deadline. */
function deadlineOf({ timeoutS, deadlineAt }: RunOptions): number {
  const deadlines = [now() + Number(timeoutS ?? NaN), Number(new Date(deadlineAt ?? NaN)) / 1000];
  return Math.min(...deadlines.filter(Number.isFinite));
}

function startFields(options: RunOptions): Fields {
  return {
    task_class: options.taskClass,
    labels: options.labels,
    estimated_remaining_s: options.estimateS,
    cleanup_margin_s: options.marginS,
    max_steps: options.maxSteps,
    max_tokens: options.maxTokens,
    budget_tokens: options.budgetTokens,
    budget_usd: options.budgetUsd,
    budget_steps: options.budgetSteps,
    remote: options.remote || undefined,
    detached: options.detached || undefined,
    done_tool: options.doneTool,
    stop_policy_version: options.stopPolicyVersion,
    trace_id: options.traceId,
    expects_outcome: options.expectsOutcome ?? options.outcome !== undefined,
  };
}

export interface OutcomeOptions {
  /** Default: `checker`. The model's own word verifies nothing. */
  source?: "destination" | "checker" | "human" | "model";
  /** Only its digest is sent. */
  receipt?: unknown;
}

function idOf(target: Call | Run | string): string {
  return typeof target === "object" ? target?.id : target;
}

export interface StopOptions {
  /** The framework's own name for the cause. */
  detail?: string;
  steps?: number;
  lastTools?: string[];
}

const current = new AsyncLocalStorage<{ run: Run; call?: Call }>();

/** The run whose work is executing here, if any. */
export function currentRun(): Run | undefined {
  return current.getStore()?.run;
}

/** Executes a tool whose call an adapter reports. */
export function inReportedCall<T>(run: Run, call: Call | undefined, execute: () => T): T {
  return current.run({ run, call }, execute);
}

/** One task of one agent. No method throws, though `track` passes on what its work throws. */
export class Run {
  readonly id: string;
  /** The piece of work that this run is part of. Give it to a run in another process. */
  readonly chainId: string;
  /** @internal */
  observer: Emit | undefined;
  readonly #emit: Emit;
  readonly #services: Services;
  readonly #options: RunOptions;
  readonly #deadline: number;
  readonly #calls: Calls;
  readonly #presence: Presence;
  readonly #approvals = new Set<string>();
  #agent: string | undefined;
  #stop: "paused" | "final" | undefined;

  /** @internal */
  constructor(services: Services, options: RunOptions, parent?: Run) {
    const waiter = options.detached ? undefined : parent;
    this.id = options.runId || randomUUID();
    this.chainId = options.chainId || parent?.chainId || options.parentRunId || this.id;
    this.#services = services;
    this.#options = options;
    this.#deadline = Math.min(deadlineOf(options), waiter ? waiter.#usableUntil : Infinity);
    const emit = services.emitterFor(this.id);
    this.#emit = (type, fields) => {
      emit(type, fields);
      this.observer?.(type, fields);
      if (type === "lease_released") this.#approvals.delete(fields?.lease_id as string);
      if (this.#stop !== "paused" || (type !== "action_started" && type !== "lease_released")) return;
      this.#stop = undefined;
      this.#presence.open();
    };
    this.#calls = new Calls(services.digester, this.#emit);
    this.#presence = new Presence(services, this, emit, waiter ? waiter.#presence : undefined);
  }

  /** @internal */
  static start(services: Services, agent: string | undefined, options: RunOptions, within?: Run): Run {
    const isOpen = within && within.#stop !== "final" && within.id !== options.runId;
    const parent = isOpen && (options.parentRunId ?? within.id) === within.id ? within : undefined;
    const run = new Run(services, options, parent);
    run.#agent = agent;
    run.#emit("run_started", {
      agent,
      parent_run_id: options.parentRunId ?? parent?.id,
      chain_id: run.chainId,
      deadline_at: Number.isFinite(run.#deadline) ? run.#deadline : undefined,
      ...startFields(options),
    });
    run.#presence.open();
    return run;
  }

  /** The time until the deadline, less the margin. Infinite with no deadline. */
  get remainingS(): number {
    return Math.max(0, this.#usableUntil - now());
  }

  get #usableUntil(): number {
    return this.#deadline - (this.#options.marginS ?? 0);
  }

  /** Does the work as the current run, then stops with the cause that its ending shows. */
  async track<T>(work: (run: Run) => T | PromiseLike<T>): Promise<T> {
    try {
      const result = await this.active(() => work(this));
      if (!this.#stop) await this.stop();
      return result;
    } catch (error) {
      this.stopOn(error);
      throw error;
    }
  }

  /** Does the work as the current run, and leaves the run open. */
  active<T>(work: () => T): T {
    return current.run({ run: this }, work);
  }

  /** A run for which this one waits without looking stalled. */
  child(agent?: string, options: RunOptions = {}): Run {
    return Run.start(this.#services, agent, options, this);
  }

  /** Names the agent that is now at work, so that later verdicts are put down to it. */
  handoff(agent: string): void {
    if (agent === this.#agent || this.#stop === "final") return;
    this.#agent = agent;
    this.#emit("run_started", { agent });
  }

  /** Reports that a tool call begins. With no `input` it has no signature, and cannot show a loop. */
  call(tool: string, input?: unknown, options: CallOptions = {}): Call {
    return this.#calls.start(tool, input, options);
  }

  retryPolicy(policy: RetryPolicy): void {
    this.#emit("retry_policy", {
      name: policy.name,
      errors: policy.errors,
      max_attempts: policy.maxAttempts,
      interval_s: policy.intervalS,
      backoff_rate: policy.backoffRate,
      max_delay_s: policy.maxDelayS,
      jitter: policy.jitter,
    });
  }

  /** Reports durable evidence of the task's state (as a digest), a new estimate, or both. */
  progress(evidence: unknown, { estimateS }: { estimateS?: number } = {}): void {
    const { digester } = this.#services;
    const digests = evidence != null && {
      progress: digester.digest(evidence),
      normalizer: digester.normalizer,
    };
    this.#emit("progress", { ...digests, estimated_remaining_s: estimateS });
  }

  /** Reports that a model answered or failed. Count a token here or on a call, not on both. */
  modelCall(model?: string, options: ModelCallOptions = {}): void {
    this.#emit("model_call", modelCallFields(this.#services.digester, model, options));
  }

  /**
   * A person spoke, so a repeated call may be an answer to a repeated question. `automatic` marks a
   * harness's own prompt, such as "continue". Only a digest of `text` is sent.
   */
  userInput(text?: unknown, { automatic }: { automatic?: boolean } = {}): void {
    const isNote = typeof text === "string" && text.startsWith(GUARD_NOTE_PREFIX);
    this.#emit("user_input", {
      automatic: automatic || isNote || undefined,
      signature: this.#services.digester.userInput(text),
    });
  }

  /** Waits for another system. */
  waiting(options: LeaseOptions = {}): Lease {
    return new Lease(this.#emit, "dependency", options);
  }

  release(leaseId: string): void {
    this.#emit("lease_released", { lease_id: leaseId });
  }

  /** Reports that a call or a child was told to stop. */
  cancel(target: Call | Run | string): void {
    this.#emit("cancel_requested", { target: idOf(target) });
  }

  /** Reports that it did stop. */
  acknowledge(target: Call | Run | string): void {
    this.#emit("cancel_acknowledged", { target: idOf(target) });
  }

  outcome(verified: boolean, { source = "checker", receipt }: OutcomeOptions = {}): void {
    const receiptRef = receipt == null ? undefined : this.#services.digester.digest(receipt);
    this.#emit("outcome", { verified: Boolean(verified), source, receipt_ref: receiptRef });
  }

  /** Waits for a person. `resumeToken` is whatever lets the run go on; only its digest is sent. */
  approval(options: LeaseOptions & { resumeToken?: unknown } = {}): Lease {
    const { resumeToken } = options;
    const resumeRef = resumeToken == null ? undefined : this.#services.digester.digest(resumeToken);
    const lease = new Lease(this.#emit, "approval", options, resumeRef);
    this.#approvals.add(lease.id);
    return lease;
  }

  /** Goes on after `stop("approval")`, and releases the approvals that were asked for here. */
  resume(): void {
    for (const id of [...this.#approvals]) this.release(id);
    // Any release ends a pause, even that of a lease which was never taken.
    if (this.#stop === "paused") this.release("pause");
  }

  /**
   * The first final stop stands. `approval` only pauses the run, until `resume`, a call or a release.
   * `null` says that the cause is unknown. The promise waits only for the outcome check.
   */
  async stop(
    cause: StopCause | null = "natural",
    { detail, steps, lastTools }: StopOptions = {},
  ): Promise<void> {
    if (this.#stop === "final") return;
    this.#stop = cause === "approval" ? "paused" : "final";
    this.#presence.close();
    this.#emit("run_stopped", { cause: cause ?? undefined, detail, steps, last_tools: lastTools });
    if (this.#options.outcome && (cause === "natural" || cause === "done_tool")) {
      const check = this.#checkOutcome(this.#options.outcome);
      this.#services.checks.add(check);
      await check;
      this.#services.checks.delete(check);
    }
  }

  /** Stops with the cause that an exception shows. */
  stopOn(error: unknown): void {
    const failure = error !== undefined && error === this.#calls.lastError ? "tool_error" : "model_error";
    void this.stop(interruption(error) ?? failure, { detail: className(error) });
  }

  async #checkOutcome(isDelivered: () => boolean | PromiseLike<boolean>): Promise<void> {
    try {
      this.outcome(await isDelivered());
    } catch (error) {
      // A check that could not look has not seen the deliverable missing.
      this.#services.log.warn("outcome", `the outcome check threw ${className(error) ?? "an error"}`);
    }
  }
}

/** Wraps a function, sync or async, so that its calls inside a run are reported. Outside one it only runs. */
export function tool<Arguments extends unknown[], Result>(
  name: string,
  implementation: (...input: Arguments) => Result,
  { access }: Pick<CallOptions, "access"> = {},
): (...input: Arguments) => Result {
  const wrapped = function (this: unknown, ...input: Arguments) {
    const { run, call: reported } = current.getStore() ?? {};
    reported?.declare(access);
    const named = input.length === 1 && isRecord(input[0]) ? input[0] : input;
    const call = reported ? undefined : run?.call(name, named, { access });
    const finish = <T>(result: T): T => {
      call?.finish(result);
      return result;
    };
    const fail = (error: unknown): never => {
      call?.fail(error);
      throw error;
    };
    try {
      const result = implementation.apply(this, input);
      return result instanceof Promise ? (result.then(finish, fail) as Result) : finish(result);
    } catch (error) {
      return fail(error);
    }
  };
  return Object.assign(wrapped, { access });
}

function isRecord(value: unknown): boolean {
  return typeof value === "object" && value !== null;
}
