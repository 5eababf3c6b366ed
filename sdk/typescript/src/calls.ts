/** What is reported of a call to a tool, and of a request to a model. */

import { calcPrice } from "@pydantic/genai-prices";
import type { BegunCall, Digester, Ending } from "./digests/digester.ts";
import type { Access } from "./digests/effects.ts";
import { className } from "./errors.ts";
import { type Emit, type Fields, now, uniqueId } from "./events.ts";

const LOCAL_PROVIDER = /^(ollama|lm[-_ ]?studio|llama[-_.]?cpp)/i;
// Ollama names a model with a tag, such as `:8b` or `:latest`.
const LOCAL_MODEL = /^(ollama(_chat)?[/:].*|[^:]+:(latest|e?[\d.x]+[bm])(-.*)?)$/i;
const BEDROCK_MODEL = /^([a-z-]+\.){1,2}[a-z][\w-]+(:\d+)?$/;

export interface CallOptions {
  /** What the tool does to the world. Default: told from its name. */
  access?: Access;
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
  constructor(calls: Calls, begun: BegunCall, options: CallOptions) {
    this.#begun = begun;
    this.#options = options;
    this.#calls = calls;
  }

  /** @internal A wrapped function inside an adapter's call knows what the adapter does not. */
  declare(access: Access | undefined): void {
    this.#begun.access ??= access;
  }

  finish(result: unknown, options: FinishOptions = {}): void {
    this.#end({ result }, options);
  }

  /** @internal A guard held it, so it has no result. */
  block(): void {
    this.#end({ errorClass: "ToolBlocked" }, {});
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
      ...digests,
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
    const begun = this.digester.begin(tool, input, { at: now(), access: options.access });
    const call = new Call(this, begun, options);
    const leader = this.#leader;
    if (leader) this.#batches.set(leader, leader.id).set(call, leader.id);
    else this.#leader = call;
    this.emit("action_started", {
      call_id: call.id,
      tool,
      signature: begun.signature,
      access: begun.access,
      timeout_s: options.timeoutS,
    });
    return call;
  }

  /** Returns the batch that the call shares with those it overlapped, if any. */
  leave(call: Call): string | undefined {
    this.#leader = undefined;
    return this.#batches.get(call);
  }
}

export interface ModelCallOptions {
  /** Including what was read from a cache, or written to one. */
  inputTokens?: number;
  cachedTokens?: number;
  cacheWriteTokens?: number;
  /** Those of `cacheWriteTokens` that are kept for an hour. */
  cacheWrite1hTokens?: number;
  /** Including reasoning. */
  outputTokens?: number;
  /** Default: looked up in `@pydantic/genai-prices`. */
  costUsd?: number;
  /** Whose prices apply. */
  provider?: string;
  /** Such as `priority` or `flex`. */
  serviceTier?: string;
  /** The answer, if it called no tool. Only its digest is sent. */
  reply?: unknown;
  /** Whatever was thrown. Only its class is sent. */
  error?: unknown;
  /** Sent as it is, in place of the error's class. */
  errorClass?: string;
}

export function modelCallFields(
  digester: Digester,
  model: string | undefined,
  call: ModelCallOptions,
): Fields {
  return {
    model,
    input_tokens: call.inputTokens,
    cached_tokens: call.cachedTokens,
    output_tokens: call.outputTokens,
    cost_usd: call.costUsd ?? priceUsd(model, call),
    reply: digester.reply(call.reply),
    error_class: call.errorClass || (call.error == null ? undefined : (className(call.error) ?? "Error")),
  };
}

/** Of one request, since prices have tiers. The prices come with the package: nothing is fetched. */
function priceUsd(model: string | undefined, call: ModelCallOptions): number | undefined {
  if (!model || !(call.inputTokens || call.outputTokens)) return undefined;
  if (LOCAL_PROVIDER.test(call.provider ?? "") || LOCAL_MODEL.test(model)) {
    return model.endsWith("cloud") ? undefined : 0; // Ollama's hosted models have no list price.
  }
  const usage = {
    input_tokens: call.inputTokens ?? 0,
    cache_read_tokens: call.cachedTokens ?? 0,
    cache_write_tokens: call.cacheWriteTokens ?? call.cacheWrite1hTokens ?? 0,
    cache_write_1h_tokens: call.cacheWrite1hTokens ?? 0,
    output_tokens: call.outputTokens ?? 0,
  };
  const tier = String(call.serviceTier).toLowerCase();
  const priceContext = { service_tier: tier, speed: tier, processing: tier };
  try {
    // A gateway's models are called `maker/model`, and its own name may be one that the list lacks.
    const price =
      calcPrice(usage, model, { priceContext, providerId: call.provider }) ??
      (BEDROCK_MODEL.test(model) ? calcPrice(usage, model, { priceContext, providerId: "aws" }) : null) ??
      calcPrice(usage, model.slice(model.indexOf("/") + 1), { priceContext });
    return price?.total_price;
  } catch {
    return undefined; // The counts make no sense.
  }
}
