/** What a run declares about itself. */

import { type Fields, now } from "./events.ts";

export interface RunOptions {
  /** Default: a random id. Give the same one to resume after an approval or a restart. */
  runId?: string;
  taskClass?: string;
  labels?: Record<string, string>;
  /** The deadline, from now. A child gets no more than its parent has left, less the parent's margin. */
  timeoutS?: number;
  deadlineAt?: Date;
  /** How long the work should take. */
  estimateS?: number;
  /** Time kept back before the deadline, for cleaning up. */
  marginS?: number;
  maxSteps?: number;
  maxTokens?: number;
  /** Passing one makes the run `over_budget`. */
  budgetTokens?: number;
  budgetUsd?: number;
  /** The tool by which the model says that it is done. */
  doneTool?: string;
  stopPolicyVersion?: string;
  traceId?: string;
  /** For a parent in another process. */
  parentRunId?: string;
  /** Default: the parent's, else `parentRunId`, else the run's own id. */
  chainId?: string;
  /** A child that may outlive its parent, which neither waits for it nor passes on its deadline. */
  detached?: boolean;
  /** Looks for the deliverable once the run claims success. */
  outcome?: () => boolean | PromiseLike<boolean>;
  /** Set it where `Run.outcome` is called later, or elsewhere. Default: whether there is an `outcome`. */
  expectsOutcome?: boolean;
}

export interface RetryPolicy {
  name: string;
  /** Error classes, or `"*"` for any. */
  errors: string[];
  /** The first call included. */
  maxAttempts: number;
  intervalS: number;
  backoffRate?: number;
  maxDelayS?: number;
  /** The share by which a wait may fall short, from 0 to 1. */
  jitter?: number;
}

/** In epoch seconds; infinite for a run with no deadline. */
export function deadlineOf({ timeoutS, deadlineAt }: RunOptions): number {
  const deadlines = [now() + Number(timeoutS ?? NaN), Number(new Date(deadlineAt ?? NaN)) / 1000];
  return Math.min(...deadlines.filter(Number.isFinite));
}

export function startFields(options: RunOptions): Fields {
  return {
    task_class: options.taskClass,
    labels: options.labels,
    estimated_remaining_s: options.estimateS,
    cleanup_margin_s: options.marginS,
    max_steps: options.maxSteps,
    max_tokens: options.maxTokens,
    budget_tokens: options.budgetTokens,
    budget_usd: options.budgetUsd,
    detached: options.detached || undefined,
    done_tool: options.doneTool,
    stop_policy_version: options.stopPolicyVersion,
    trace_id: options.traceId,
    expects_outcome: options.expectsOutcome ?? options.outcome !== undefined,
  };
}

export function retryFields(policy: RetryPolicy): Fields {
  return {
    name: policy.name,
    errors: policy.errors,
    max_attempts: policy.maxAttempts,
    interval_s: policy.intervalS,
    backoff_rate: policy.backoffRate,
    max_delay_s: policy.maxDelayS,
    jitter: policy.jitter,
  };
}
