/** Reports the calls that one SDK call makes, to its model and to its tools. */

import {
  getToolTimeoutMs,
  type LanguageModelCallEndEvent,
  type ToolExecutionEndEvent,
  type ToolSet,
  type TypedToolCall,
} from "ai";
import type { Call } from "../calls.ts";
import { type Access, accessOf } from "../digests/effects.ts";
import { className, interruption } from "../errors.ts";
import { uniqueId } from "../events.ts";
import { inReportedCall, type Run } from "../run.ts";
import type { Guard } from "./guard.ts";
import type { CallSettings, Step } from "./options.ts";

const UNKNOWN_TOOL = "(unknown tool)";

interface Model {
  provider: string;
  modelId: string;
}

interface ProviderUsage {
  speed?: string;
  service_tier?: string;
  cache_creation?: { ephemeral_1h_input_tokens?: number };
}

/** Reports each request to the model once, a retried one for each try. */
export class ModelCalls {
  readonly #run: Run;
  readonly #signal: AbortSignal | undefined;
  /** As it was asked for. An answer may name a dated version, and a failure cannot. */
  #model: Model | undefined;
  #inFlight = false;

  constructor(run: Run, signal: AbortSignal | undefined) {
    this.#run = run;
    this.#signal = signal;
  }

  prepared({ provider, modelId }: Model): void {
    this.#model = { provider, modelId };
  }

  sent(): void {
    this.#inFlight = true;
  }

  answered({ usage, content, finishReason, providerMetadata }: LanguageModelCallEndEvent<ToolSet>): void {
    this.#inFlight = false;
    const isReply = finishReason !== "error" && !content.some((part) => part.type === "tool-call");
    // The SDK has no common field for these.
    const raw = (usage.raw ?? {}) as ProviderUsage;
    const tier = Object.values(providerMetadata ?? {}).find((metadata) => metadata?.serviceTier)?.serviceTier;
    this.#run.modelCall(this.#model?.modelId, {
      serviceTier: raw.speed === "fast" ? "fast" : ((tier as string | undefined) ?? raw.service_tier),
      cacheWrite1hTokens: raw.cache_creation?.ephemeral_1h_input_tokens,
      provider: this.#model?.provider.split(".")[0],
      inputTokens: usage.inputTokens,
      cachedTokens: usage.inputTokenDetails.cacheReadTokens,
      cacheWriteTokens: usage.inputTokenDetails.cacheWriteTokens,
      outputTokens: usage.outputTokens,
      reply: isReply ? content.map((part) => (part.type === "text" ? part.text : "")).join("") : undefined,
      errorClass: finishReason === "error" ? "error" : undefined,
    });
  }

  /** A request that the caller called off is no failure of the model. */
  failed(error: unknown): void {
    const signal = this.#signal;
    const wasInFlight = this.#inFlight;
    this.#inFlight = false;
    const stop = signal?.aborted ? (interruption(signal.reason) ?? "aborted") : interruption(error);
    if (!wasInFlight || stop === "aborted") return;
    // The SDK has one class for an overloaded provider and a bad request.
    const status = (error as { statusCode?: unknown } | undefined)?.statusCode;
    const errorClass = `${className(error) ?? "Error"}${Number.isInteger(status) ? `:${status}` : ""}`;
    this.#run.modelCall(this.#model?.modelId, { errorClass });
  }
}

type ToolCall = TypedToolCall<ToolSet>;

/** Reports the tool calls of one SDK call. Those of one step share a batch. */
export class ToolCalls {
  readonly #run: Run;
  readonly #settings: CallSettings;
  /** By the SDK's own object, because some providers give several calls one id. */
  readonly #inFlight = new Map<ToolCall, Call>();
  /** Those that have started and have yet to be executed, each with what a guard may say in its place. */
  readonly #starting = new Map<ToolCall, Promise<string | undefined> | undefined>();
  readonly #guard: Guard | undefined;
  readonly #cancelled = new Set<Call>();
  readonly #executedIds = new Set<string>();
  #batch = uniqueId();

  constructor(run: Run, settings: CallSettings, guard: Guard | undefined) {
    this.#guard = guard;
    this.#run = run;
    this.#settings = settings;
  }

  started(toolCall: ToolCall): void {
    this.#executedIds.add(toolCall.toolCallId);
    const holding = this.#guard?.hold(toolCall.toolName, toolCall.input, this.#accessOf(toolCall.toolName));
    this.#starting.set(toolCall, holding);
    if (!holding) this.#inFlight.set(toolCall, this.#begin(toolCall));
  }

  /** Executes the tool, unless its call is held. With inputs kept from telemetry, only the id is known here. */
  async execute<T>(toolCallId: string, execute: () => PromiseLike<T>): Promise<T> {
    const [toolCall, holding] = [...this.#starting].find(([each]) => each.toolCallId === toolCallId) ?? [];
    if (!toolCall) return inReportedCall(this.#run, undefined, execute);
    this.#starting.delete(toolCall);
    if (holding) {
      const text = await holding;
      const call = this.#begin(toolCall);
      if (text) {
        call.block();
        throw text; // The model would be shown an Error's name too.
      }
      this.#inFlight.set(toolCall, call);
    }
    return inReportedCall(this.#run, this.#inFlight.get(toolCall), execute);
  }

  ended({ toolCall, toolOutput }: ToolExecutionEndEvent<ToolSet>): void {
    const call = this.#inFlight.get(toolCall);
    if (!call) return;
    this.#inFlight.delete(toolCall);
    if (toolOutput.type === "tool-error") call.fail(toolOutput.error);
    else call.finish(toolOutput.output);
    if (this.#cancelled.delete(call)) this.#run.acknowledge(call);
  }

  /** A tool may ignore the abort signal, and have its effect after the run has stopped. */
  cancelInFlight(): void {
    for (const call of this.#inFlight.values()) {
      if (!this.#cancelled.has(call)) this.#run.cancel(call);
      this.#cancelled.add(call);
    }
  }

  /** Reports the calls that no execution hook saw: invalid, denied by a rule, or run by the provider. */
  stepEnded({ content, toolCalls }: Step): void {
    for (const part of content) {
      if (part.type === "tool-approval-response" && !part.approved) {
        this.#begin(part.toolCall).fail(part.reason, { errorClass: "ToolBlocked" });
      } else if (part.type === "tool-result" && !this.#executedIds.has(part.toolCallId)) {
        this.#begin(part).finish(part.output);
      } else if (part.type === "tool-error" && !this.#executedIds.has(part.toolCallId)) {
        const error = toolCalls.find((call) => call.toolCallId === part.toolCallId)?.error;
        // No such call ever succeeds, so any other class would raise an outage.
        const errorClass = this.nameOf(part) === UNKNOWN_TOOL ? "ToolBlocked" : className(error);
        this.#begin(part).fail(part.error, { errorClass });
      }
    }
    this.#executedIds.clear();
    this.#batch = uniqueId();
  }

  /** A name that the model made up is content. */
  nameOf({ toolName, providerExecuted }: Pick<ToolCall, "toolName" | "providerExecuted">): string {
    return providerExecuted || Object.hasOwn(this.#settings.tools ?? {}, toolName) ? toolName : UNKNOWN_TOOL;
  }

  /** As `tool()` declared it, or the tool's MCP annotations. */
  #accessOf(name: string): Access | undefined {
    const tool = this.#settings.tools?.[name];
    return (
      (tool?.execute as { access?: Access } | undefined)?.access ?? accessOf(tool?.metadata?.annotations)
    );
  }

  #begin(call: Pick<ToolCall, "toolName" | "providerExecuted" | "input">): Call {
    const name = this.nameOf(call);
    const timeoutMs = getToolTimeoutMs(this.#settings.timeout, call.toolName);
    const input = name === UNKNOWN_TOOL ? [call.toolName, call.input] : call.input;
    const access = this.#accessOf(name);
    return this.#run.call(name, input, {
      access,
      batch: this.#batch,
      timeoutS: timeoutMs && timeoutMs / 1000,
    });
  }
}
