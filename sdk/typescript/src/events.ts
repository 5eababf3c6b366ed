/** The events that this client sends, and the verdicts that it reads. */

import { randomBytes } from "node:crypto";

export type StopCause =
  | "natural"
  | "done_tool"
  | "approval"
  | "step_cap"
  | "token_cap"
  | "stop_condition"
  | "aborted"
  | "timeout"
  | "tool_error"
  | "model_error";

/** When the queue is full, the events worth least go first. */
export const WORTH = {
  heartbeat: 0,
  action_started: 1,
  action: 2,
  model_call: 2,
  progress: 2,
  user_input: 2,
  run_started: 3,
  retry_policy: 3,
  lease: 3,
  lease_released: 3,
  cancel_requested: 3,
  cancel_acknowledged: 3,
  guard_acted: 3,
  run_stopped: 4,
  outcome: 4,
} as const;

export type EventType = keyof typeof WORTH;
export type Fields = Record<string, unknown>;
export type Emit = (type: EventType, fields?: Fields) => void;

export interface Event extends Fields {
  type: EventType | "gap";
  run_id: string;
  ts: number;
}

const idPrefix = randomBytes(8).toString("base64url");
let idCount = 0;

/** Unique across processes, so that a resumed run never meets one of its own ids. */
export function uniqueId(): string {
  return `${idPrefix}.${(idCount++).toString(36)}`;
}

export function now(): number {
  return Date.now() / 1000;
}

/** Opens every note of a guard, so that none is taken for a person's input. */
export const GUARD_NOTE_PREFIX = "[runvitals]";

/** A run's present verdict under one check. A newer server may send other checks, verdicts and fields. */
export interface Verdict {
  run_id: string;
  check: string;
  to: string;
  severity: string;
  evidence: Record<string, unknown>;
}

/** A person asks the run's guard to stop it, or to pass its model a note. */
export interface Order {
  run_id: string;
  order_id: string;
  action: string;
  note?: string;
}

/** What the server's answer says of runs. */
export interface News {
  verdicts: Verdict[];
  orders: Order[];
}
