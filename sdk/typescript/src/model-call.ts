/** What is reported of one request to a model. */

import { createRequire } from "node:module";
import type { Digester } from "./digests/digester.ts";
import { className } from "./errors.ts";
import type { Fields } from "./events.ts";

export interface ModelCallOptions {
  /** Including what was read from a cache, or written to one. */
  inputTokens?: number;
  cachedTokens?: number;
  cacheWriteTokens?: number;
  /** Including reasoning. */
  outputTokens?: number;
  /** Default: looked up in `@pydantic/genai-prices`, if that is installed. */
  costUsd?: number;
  /** Whose prices apply. */
  provider?: string;
  /** The answer, if it called no tool. Only its digest is sent. */
  reply?: unknown;
  /** Whatever was thrown. Only its class is sent. */
  error?: unknown;
  /** Sent as it is, in place of the error's class. */
  errorClass?: string;
}

type Prices = typeof import("@pydantic/genai-prices");

let prices: Prices | null | undefined;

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
  const usage = {
    input_tokens: call.inputTokens ?? 0,
    cache_read_tokens: call.cachedTokens ?? 0,
    cache_write_tokens: call.cacheWriteTokens ?? 0,
    output_tokens: call.outputTokens ?? 0,
  };
  // A gateway's models are called `maker/model`, and its own name may be one that the list lacks.
  const makersName = model.slice(model.indexOf("/") + 1);
  try {
    const list = priceList();
    return (
      list?.calcPrice(usage, model, { providerId: call.provider }) ?? list?.calcPrice(usage, makersName)
    )?.total_price;
  } catch {
    return undefined; // The counts make no sense.
  }
}

function priceList(): Prices | null {
  try {
    if (prices === undefined) prices = createRequire(import.meta.url)("@pydantic/genai-prices") as Prices;
  } catch {
    prices = null;
  }
  return prices;
}
