import type { LanguageModelCallEndEvent, ToolSet } from "ai";
import { className, interruption } from "../errors.ts";
import type { Run } from "../run.ts";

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
