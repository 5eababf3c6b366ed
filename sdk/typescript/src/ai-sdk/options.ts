import type * as ai from "ai";
import type { LeaseOptions } from "../presence.ts";
import type { RunOptions } from "../run.ts";
import type { GuardOptions } from "./guard.ts";

export interface WatchOptions extends Omit<RunOptions, "doneTool" | "remote"> {
  /** Default: a `ToolLoopAgent`'s `id`, else `telemetry.functionId`. */
  agent?: string;
  /** The tools by which the model says that it is done. Default: those that `hasToolCall` names. */
  doneTool?: string | string[];
  /** Who answers a request for approval, and how soon. Without both, a pause is `waiting_unrouted`. */
  approval?: Pick<LeaseOptions, "owner" | "timeoutS">;
  /** Your permission to act on the run. Default: the parent run's, else none. */
  guard?: GuardOptions;
}

export type Step = ai.StepResult<ai.ToolSet>;
export type Condition = ai.StopCondition<ai.ToolSet>;

/** The settings of an AI SDK call that the adapter reads. It hands on the rest untouched. */
export interface CallSettings {
  abortSignal?: AbortSignal;
  experimental_telemetry?: ai.TelemetryOptions;
  messages?: ai.ModelMessage[];
  prepareStep?: ai.PrepareStepFunction<ai.ToolSet>;
  prompt?: string | ai.ModelMessage[];
  stopWhen?: Condition | Condition[];
  telemetry?: ai.TelemetryOptions;
  timeout?: ai.TimeoutConfiguration<ai.ToolSet>;
  tools?: ai.ToolSet;
  [other: string]: unknown;
}
