export type { Call, CallOptions, FailOptions, FinishOptions, ModelCallOptions } from "./calls.ts";
export { Client, type ClientOptions } from "./client.ts";
export { Digester, type Normalizer } from "./digests/digester.ts";
export type { Access } from "./digests/effects.ts";
export type { StopCause } from "./events.ts";
export type { Lease, LeaseOptions } from "./presence.ts";
export type { OutcomeOptions, RetryPolicy, RunOptions } from "./run.ts";
export { currentRun, type Run, type StopOptions, tool } from "./run.ts";
