import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { type Call, type CallOptions, Calls } from "./call.ts";
import type { Digester } from "./digests/digester.ts";
import { className, interruption } from "./errors.ts";
import { type Emit, now, type StopCause } from "./events.ts";
import { Lease, type LeaseOptions } from "./lease.ts";
import { Presence } from "./presence.ts";
import { Reports } from "./reports.ts";
import { deadlineOf, type RunOptions, startFields } from "./run-options.ts";
import type { Services } from "./services.ts";

export interface StopOptions {
  /** The framework's own name for the cause. */
  detail?: string;
  steps?: number;
  lastTools?: string[];
}

const current = new AsyncLocalStorage<{ run: Run; isInCall?: boolean }>();

/** The run whose work is executing here, if any. */
export function currentRun(): Run | undefined {
  return current.getStore()?.run;
}

/** The current run, unless an adapter is already reporting the call that is executing here. */
export function runToReportTo(): Run | undefined {
  return current.getStore()?.isInCall ? undefined : currentRun();
}

/** Executes a tool whose call an adapter reports. */
export function inReportedCall<T>(run: Run, execute: () => T): T {
  return current.run({ run, isInCall: true }, execute);
}

/** One task of one agent. No method throws, though `track` passes on what its work throws. */
export class Run extends Reports {
  readonly id: string;
  /** The piece of work that this run is part of. Give it to a run in another process. */
  readonly chainId: string;
  /** @internal */
  observer: Emit | undefined;
  protected readonly digester: Digester;
  protected readonly emit: Emit;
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
    super();
    const waiter = options.detached ? undefined : parent;
    this.id = options.runId || randomUUID();
    this.chainId = options.chainId || parent?.chainId || options.parentRunId || this.id;
    this.digester = services.digester;
    this.#services = services;
    this.#options = options;
    this.#deadline = Math.min(deadlineOf(options), waiter ? waiter.#usableUntil : Infinity);
    const emit = services.emitterFor(this.id);
    this.emit = (type, fields) => {
      emit(type, fields);
      this.observer?.(type, fields);
      if (type === "lease_released") this.#approvals.delete(fields?.lease_id as string);
      if (this.#stop !== "paused" || (type !== "action_started" && type !== "lease_released")) return;
      this.#stop = undefined;
      this.#presence.open();
    };
    this.#calls = new Calls(services.digester, this.emit);
    this.#presence = new Presence(services, this, emit, waiter ? waiter.#presence : undefined);
  }

  /** @internal */
  static start(services: Services, agent: string | undefined, options: RunOptions, within?: Run): Run {
    const isOpen = within && within.#stop !== "final" && within.id !== options.runId;
    const parent = isOpen && (options.parentRunId ?? within.id) === within.id ? within : undefined;
    const run = new Run(services, options, parent);
    run.#agent = agent;
    run.emit("run_started", {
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
    this.emit("run_started", { agent });
  }

  /** Reports that a tool call begins. With no `input` it has no signature, and cannot show a loop. */
  call(tool: string, input?: unknown, options: CallOptions = {}): Call {
    return this.#calls.start(tool, input, options);
  }

  /** Waits for a person. `resumeToken` is whatever lets the run go on; only its digest is sent. */
  approval(options: LeaseOptions & { resumeToken?: unknown } = {}): Lease {
    const { resumeToken } = options;
    const resumeRef = resumeToken == null ? undefined : this.digester.digest(resumeToken);
    const lease = new Lease(this.emit, "approval", options, resumeRef);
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
    this.emit("run_stopped", { cause: cause ?? undefined, detail, steps, last_tools: lastTools });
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
