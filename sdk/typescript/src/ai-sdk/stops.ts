/** From the way a loop returned to its stop cause. docs/ai-sdk.md has the table. */

import {
  type FinishReason,
  hasToolCall,
  isStepCount,
  NoObjectGeneratedError,
  RetryError,
  type StoppedBy,
} from "ai";
import { className } from "../errors.ts";
import type { StopCause } from "../events.ts";
import type { Condition, Step, WatchOptions } from "./options.ts";

// The SDK's conditions are anonymous closures, known only by their source. They are pure, so they can be
// asked about steps that never happened. A user's own condition is never called more than the SDK calls it.
const STEP_COUNT_SOURCE = String(isStepCount(1));
const TOOL_CALL_SOURCE = String(hasToolCall(""));
const HIGHEST_STEP_CAP_SOUGHT = 1000;

const CAUSE_BY_FINISH_REASON: Partial<Record<FinishReason, StopCause>> = {
  stop: "natural",
  length: "token_cap",
  "content-filter": "stop_condition",
  error: "model_error",
  interrupted: "aborted",
};

const CAUSE_BY_WORDS: [StopCause, RegExp][] = [
  [
    "token_cap",
    /context_length_exceeded|maximum context length|prompt is too long|exceeds the (?:context window|maximum number of tokens)/,
  ],
  ["stop_condition", /content_filter/],
];

export class Conditions {
  readonly #all: Condition[];
  readonly #agentDefault: Condition | undefined;
  readonly #met = new Set<Condition>();

  /** `agentDefault` is the cap that a `ToolLoopAgent` without `stopWhen` makes for itself. */
  constructor(stopWhen: Condition | Condition[] = isStepCount(1), agentDefault?: Condition) {
    this.#all = [stopWhen].flat();
    this.#agentDefault = agentDefault;
  }

  async anyMet(state: { steps: Step[] }): Promise<boolean> {
    const ask = async (condition: Condition) => (await condition(state)) && this.#met.add(condition);
    return (await Promise.all(this.#all.map(ask))).some(Boolean);
  }

  get stepCap(): number | undefined {
    const caps = this.#withSource(STEP_COUNT_SOURCE);
    for (let length = 1; caps.length > 0 && length <= HIGHEST_STEP_CAP_SOUGHT; length++) {
      if (caps.some((cap) => cap({ steps: { length } as Step[] }))) return length;
    }
    return undefined;
  }

  get reachedStepCap(): boolean {
    return [...this.#met].some((met) => met === this.#agentDefault || String(met) === STEP_COUNT_SOURCE);
  }

  /** The function name of a condition that was met, if it has one of its own. */
  get metName(): string | undefined {
    return [...this.#met].map(({ name }) => name).find((name) => name && name !== "stopWhen");
  }

  /** Whether a `hasToolCall` names this tool. The SDK never asks that of a tool without `execute`. */
  stopOnCallTo(toolName: string): boolean {
    const steps = [{ toolCalls: [{ toolName }] }] as Step[];
    return this.#withSource(TOOL_CALL_SOURCE).some((condition) => condition({ steps }));
  }

  #withSource(source: string): Condition[] {
    return this.#all.filter((condition) => String(condition) === source);
  }
}

export interface LoopEnd {
  stoppedBy: StoppedBy | undefined;
  steps: Step[];
  /** A stream that was asked for structured output has this key, with no value if it did not parse. */
  output?: unknown;
}

export interface Stop {
  cause: StopCause | null;
  detail: string | undefined;
}

/** A limit or a filter that came as an exception. Any other exception has no cause here. */
export function stopBehind(error: unknown): Stop | undefined {
  const detail = className(error);
  // Structured output that was cut off or refused does not parse.
  if (NoObjectGeneratedError.isInstance(error) && error.finishReason && error.finishReason !== "stop") {
    const cause = CAUSE_BY_FINISH_REASON[error.finishReason];
    return cause && { cause, detail: error.finishReason };
  }
  const { message, code, responseBody, statusCode } = Object(
    RetryError.isInstance(error) ? error.lastError : error,
  );
  const said = statusCode || code ? `${code} ${message} ${responseBody}` : "";
  const cause = CAUSE_BY_WORDS.find(([, words]) => words.test(said))?.[0];
  return cause && { cause, detail };
}

export function stopOf(end: LoopEnd, conditions: Conditions, options: WatchOptions): Stop {
  const { stoppedBy, steps } = end;
  const last = steps.at(-1);
  // A transform that calls `stopStream` ends a stream without saying why.
  if (!stoppedBy || !last) return { cause: "aborted", detail: "stopStream" };
  if (stoppedBy === "approval") return { cause: "approval", detail: stoppedBy };
  if (stoppedBy === "model") {
    if (last.rawFinishReason === "refusal") return { cause: "aborted", detail: "refusal" };
    if (last.finishReason === "stop" && "output" in end && end.output === undefined) {
      return { cause: "model_error", detail: "AI_NoObjectGeneratedError" };
    }
    return { cause: CAUSE_BY_FINISH_REASON[last.finishReason] ?? null, detail: last.finishReason };
  }

  const doneCalls = last.toolCalls.filter(({ toolName }) =>
    options.doneTool ? [options.doneTool].flat().includes(toolName) : conditions.stopOnCallTo(toolName),
  );
  const done = doneCalls.find((call) => !failed(last, call.toolCallId));
  if (done) return { cause: "done_tool", detail: done.toolName };
  // Such a tool may be a done tool, or one that the browser answers.
  if (stoppedBy === "tool-without-execute") return { cause: null, detail: stoppedBy };
  if (conditions.reachedStepCap) return { cause: "step_cap", detail: "isStepCount" };
  if (doneCalls[0]) return { cause: "tool_error", detail: doneCalls[0].toolName };
  return { cause: declaredCap(steps, options) ?? "stop_condition", detail: conditions.metName ?? stoppedBy };
}

function failed({ content }: Step, toolCallId: string): boolean {
  return content.some(
    (part) =>
      (part.type === "tool-error" && part.toolCallId === toolCallId) ||
      (part.type === "tool-approval-response" && part.toolCall.toolCallId === toolCallId && !part.approved),
  );
}

/** What a user's own condition stands for, going by the limits that the run declared. */
function declaredCap(steps: Step[], { maxSteps, maxTokens = Infinity }: WatchOptions): StopCause | undefined {
  if (steps.length === maxSteps) return "step_cap";
  const tokens = steps.reduce((sum, { usage }) => sum + (usage.totalTokens ?? 0), 0);
  return tokens >= maxTokens ? "token_cap" : undefined;
}
