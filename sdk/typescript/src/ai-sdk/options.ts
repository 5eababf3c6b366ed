import type {
  ModelMessage,
  PrepareStepFunction,
  StepResult,
  StopCondition,
  TelemetryOptions,
  TimeoutConfiguration,
  ToolSet,
} from "ai";
import type { LeaseOptions } from "../lease.ts";
import type { RunOptions } from "../run-options.ts";
import type { GuardOptions } from "./guard.ts";

export interface WatchOptions extends Omit<RunOptions, "doneTool"> {
  /** Default: a `ToolLoopAgent`'s `id`, else `telemetry.functionId`. */
  agent?: string;
  /** The tools by which the model says that it is done. Default: those that `hasToolCall` names. */
  doneTool?: string | string[];
  /** Who answers a request for approval, and how soon. Without both, a pause is `waiting_unrouted`. */
  approval?: Pick<LeaseOptions, "owner" | "timeoutS">;
  /** Your permission to nudge a model that loops, and to end its run. Default: the parent run's, else none. */
  guard?: GuardOptions;
}

export type Step = StepResult<ToolSet>;
export type Condition = StopCondition<ToolSet>;

/** The settings of an AI SDK call that the adapter reads. It hands on the rest untouched. */
export interface CallSettings {
  abortSignal?: AbortSignal;
  experimental_telemetry?: TelemetryOptions;
  messages?: ModelMessage[];
  prepareStep?: PrepareStepFunction<ToolSet>;
  prompt?: string | ModelMessage[];
  stopWhen?: Condition | Condition[];
  telemetry?: TelemetryOptions;
  timeout?: TimeoutConfiguration<ToolSet>;
  tools?: ToolSet;
  [other: string]: unknown;
}
