import { getTotalTimeoutMs, NoOutputGeneratedError } from "ai";
import type { Client } from "../client.ts";
import { className, interruption } from "../errors.ts";
import type { Run } from "../run.ts";
import { answeredApprovals, askForApprovals, mayPause, pausedRunId, releaseApprovals } from "./approvals.ts";
import { type LoopEnd, stopBehind, stopOf } from "./causes.ts";
import type { Conditions } from "./conditions.ts";
import { Guard, guardOptionsFor } from "./guard.ts";
import { ModelCalls } from "./model-calls.ts";
import type { CallSettings, Step, WatchOptions } from "./options.ts";
import { ToolCalls } from "./tool-calls.ts";

/** A stream that its reader left gives no sign, until it is collected. */
const abandoned = new FinalizationRegistry<Run>((run) => run.stop("aborted", { detail: "abandoned" }));

/** One SDK call, reported as a run or as the next part of a paused one. The first ending stands. */
export class Loop {
  readonly run: Run;
  readonly calls: ToolCalls;
  readonly models: ModelCalls;
  readonly guard: Guard | undefined;
  streaming = false;
  /** An error between two steps of a stream shows nowhere else. */
  lastErrorChunk: { error: unknown } | undefined;
  readonly #client: Client;
  readonly #options: WatchOptions;
  readonly #conditions: Conditions;
  readonly #signal: AbortSignal | undefined;
  #generated: LoopEnd | undefined;
  #ended = false;

  constructor(client: Client, options: WatchOptions, settings: CallSettings, conditions: Conditions) {
    const answered = answeredApprovals(settings);
    const [doneTool, ...otherDoneTools] = [options.doneTool].flat();
    const runId = options.runId ?? pausedRunId(answered);
    const guard = guardOptionsFor(options);
    this.run = client.run(
      options.agent ?? (settings.telemetry ?? settings.experimental_telemetry)?.functionId,
      {
        ...options,
        runId,
        timeoutS: options.timeoutS ?? totalTimeoutS(settings),
        maxSteps: conditions.stepCap ?? options.maxSteps,
        doneTool: otherDoneTools.length === 0 ? doneTool : undefined,
      },
    );
    releaseApprovals(this.run, client.services.digester, answered);
    this.guard = guard && new Guard(this.run, client.services, guard, runId !== undefined);
    // Only a thread has an earlier turn to tell this one from. A child's prompt is its parent's, not a person's.
    const prompt = runId === this.run.chainId ? latestPrompt(settings) : undefined;
    if (prompt !== undefined) this.run.userInput(prompt);
    this.models = new ModelCalls(this.run, settings.abortSignal);
    this.calls = new ToolCalls(this.run, settings);
    this.#client = client;
    this.#options = options;
    this.#conditions = conditions;
    this.#signal = settings.abortSignal;
    this.#signal?.addEventListener("abort", this.#onSignal);
    abandoned.register(this, this.run);
  }

  stepEnded(step: Step): void {
    for (const { content } of step.experimental_steeringMessages ?? []) this.run.userInput(content);
    if (step.finishReason === "error") this.models.failed(this.lastErrorChunk?.error);
    this.calls.stepEnded(step);
    this.guard?.keepNote(step);
  }

  /** `generateText` parses its output after this, and may yet throw. */
  loopEnded(end: LoopEnd): void {
    if (!this.streaming) this.#generated = end;
    else if (!end.stoppedBy && this.lastErrorChunk) this.threw(this.lastErrorChunk.error);
    else this.#stop(end);
  }

  resolved(): void {
    if (this.#generated) this.#stop(this.#generated);
  }

  streamFailed(error: unknown): void {
    if (!this.streaming) return;
    // A model that gives no output leaves an error chunk. A transform that calls `stopStream` leaves none.
    if (NoOutputGeneratedError.isInstance(error) && !this.lastErrorChunk)
      this.#stop({ stoppedBy: undefined, steps: [] });
    else this.threw(error);
  }

  threw(error: unknown): void {
    if (this.#signal?.aborted) this.aborted(this.#signal.reason);
    if (!this.#end()) return;
    this.models.failed(error);
    const stop = this.#guardsStop() ?? stopBehind(error);
    if (stop) void this.run.stop(stop.cause, stop);
    else this.run.stopOn(error);
  }

  aborted(reason: unknown): void {
    if (!this.#end()) return;
    if (interruption(reason) === "timeout") this.models.failed(reason);
    this.calls.cancelInFlight();
    void this.run.stop(interruption(reason) ?? "aborted", { detail: className(reason) });
  }

  #stop(end: LoopEnd): void {
    if (!this.#end()) return;
    const { cause, detail } = this.#guardsStop() ?? stopOf(end, this.#conditions, this.#options);
    const last = end.steps.at(-1);
    if (last && cause === "approval") {
      askForApprovals(this.run, this.#client.services.digester, last, this.#options);
      this.guard?.end(true);
    }
    const lastTools = last?.toolCalls.map((call) => this.calls.nameOf(call));
    void this.run.stop(cause, { detail, steps: end.steps.length || undefined, lastTools });
  }

  #guardsStop(): { cause: "stop_condition"; detail: string } | undefined {
    return this.guard?.stop && { cause: "stop_condition", detail: `guard:${this.guard.stop.verdict}` };
  }

  #end(): boolean {
    const isFirst = !this.#ended;
    if (isFirst) this.guard?.end(false);
    this.#ended = true;
    this.#signal?.removeEventListener("abort", this.#onSignal);
    return isFirst;
  }

  /** A stream tells of an abort only while it is read. `generateText` waits for its tools, and may yet return. */
  readonly #onSignal = (): void => {
    if (this.streaming) this.aborted(this.#signal?.reason);
    else this.calls.cancelInFlight();
  };
}

function latestPrompt({ prompt, messages }: CallSettings): unknown {
  const last = (Array.isArray(prompt) ? prompt : messages)?.at(-1);
  return typeof prompt === "string" ? prompt : last?.role === "user" ? last.content : undefined;
}

/** A deadline can never be extended, so one part's timeout must not bind a run that may wait for a person. */
function totalTimeoutS(settings: CallSettings): number | undefined {
  const timeoutMs = getTotalTimeoutMs(settings.timeout);
  return timeoutMs == null || mayPause(settings) ? undefined : timeoutMs / 1000;
}
