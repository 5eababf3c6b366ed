/** From the way a loop returned to its stop cause. docs/ai-sdk.md has the table. */

import { type FinishReason, NoObjectGeneratedError, RetryError, type StoppedBy } from "ai";
import { className } from "../errors.ts";
import type { StopCause } from "../events.ts";
import type { Conditions } from "./conditions.ts";
import type { Step, WatchOptions } from "./options.ts";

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
