import type { BegunCall, Digester, Ending } from "./digests/digester.ts";
import { type Emit, uniqueId } from "./events.ts";

export interface CallOptions {
  /** Calls that share a batch ran in parallel. Calls that overlap get one by themselves. */
  batch?: string;
  /** How long the call may be in flight before the run's silence counts. */
  timeoutS?: number;
  /** The name of a policy given to `Run.retryPolicy`, and which attempt this is, from 1. */
  retry?: { policy: string; attempt: number };
}

export interface FinishOptions {
  /** Durable evidence of the task's state, such as a count of rows accepted. Only its digest is sent. */
  progress?: unknown;
  tokens?: number;
}

export interface FailOptions {
  /** Sent as it is, in place of the class drawn from the error. */
  errorClass?: string;
  tokens?: number;
}

/** One tool call. Only the first `finish` or `fail` counts. */
export class Call {
  readonly id = uniqueId();
  readonly #begun: BegunCall;
  readonly #options: CallOptions;
  readonly #calls: Calls;
  #ended = false;

  /** @internal */
  constructor(calls: Calls, tool: string, input: unknown, options: CallOptions) {
    this.#begun = calls.digester.begin(tool, input);
    this.#options = options;
    this.#calls = calls;
  }

  finish(result: unknown, options: FinishOptions = {}): void {
    this.#end({ result }, options);
  }

  /** `error` is whatever was thrown. Its message is digested, never sent. */
  fail(error: unknown, options: FailOptions = {}): void {
    if (!this.#ended) this.#calls.lastError = error;
    this.#end({ thrown: error, errorClass: options.errorClass }, options);
  }

  #end(ending: Ending, { progress, tokens }: FinishOptions): void {
    if (this.#ended) return;
    this.#ended = true;
    const { digester, emit } = this.#calls;
    const digests = digester.finish(this.#begun, ending);
    const sharedBatch = this.#calls.leave(this);
    emit("action", {
      call_id: this.id,
      tool: this.#begun.tool,
      signature: digests.signature,
      result: digests.result,
      error_class: digests.errorClass,
      acknowledged: digests.acknowledged,
      normalizer: digests.normalizer,
      progress: progress == null ? undefined : digester.digest(progress),
      batch: this.#options.batch ?? sharedBatch,
      retry_policy: this.#options.retry?.policy,
      attempt: this.#options.retry?.attempt,
      tokens,
    });
  }
}

/** One run's calls. */
export class Calls {
  readonly digester: Digester;
  readonly emit: Emit;
  /** Tells an exception that came from a tool from any other. */
  lastError: unknown;
  /** The first call since one last ended. Those that begin before the next end join its batch. */
  #leader: Call | undefined;
  readonly #batches = new WeakMap<Call, string>();

  constructor(digester: Digester, emit: Emit) {
    this.digester = digester;
    this.emit = emit;
  }

  start(tool: string, input: unknown, options: CallOptions): Call {
    const call = new Call(this, tool, input, options);
    const leader = this.#leader;
    if (leader) this.#batches.set(leader, leader.id).set(call, leader.id);
    else this.#leader = call;
    this.emit("action_started", { call_id: call.id, tool, timeout_s: options.timeoutS });
    return call;
  }

  /** Returns the batch that the call shares with those it overlapped, if any. */
  leave(call: Call): string | undefined {
    this.#leader = undefined;
    return this.#batches.get(call);
  }
}
