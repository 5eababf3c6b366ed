/** What is reported of one request to a model. */

import { calcPrice } from "@pydantic/genai-prices";
import type { Digester } from "./digests/digester.ts";
import { className } from "./errors.ts";
import type { Fields } from "./events.ts";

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

const LOCAL_PROVIDER = /^(ollama|lm[-_ ]?studio|llama[-_.]?cpp)/i;
// Ollama names a model with a tag, such as `:8b` or `:latest`.
const LOCAL_MODEL = /^(ollama(_chat)?[/:].*|[^:]+:(latest|e?[\d.x]+[bm])(-.*)?)$/i;
const BEDROCK_MODEL = /^([a-z-]+\.){1,2}[a-z][\w-]+(:\d+)?$/;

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
