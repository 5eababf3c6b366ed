/** Reports one SDK call as a run. */

import type * as ai from "ai";
import { getTotalTimeoutMs, NoOutputGeneratedError } from "ai";
import type { Client } from "../client.ts";
import type { Digester } from "../digests/digester.ts";
import { className, interruption } from "../errors.ts";
import type { Run } from "../run.ts";
import { ModelCalls, ToolCalls } from "./calls.ts";
import { Guard, guardOptionsFor, notesInStream } from "./guard.ts";
import type { CallSettings, Condition, Step, WatchOptions } from "./options.ts";
import { Conditions, type LoopEnd, stopBehind, stopOf } from "./stops.ts";

const REMEMBERED_PAUSES = 10_000;

type Callback = (event: unknown) => unknown;

/**
 * Connects one SDK call to its `Loop`. Content comes through callbacks, which see it whatever the telemetry
 * settings are. Only a telemetry integration hears how a stream failed, or can wrap a tool's execution.
 */
export class Hooks {
  readonly #client: Client;
  readonly #options: WatchOptions;
  #loop: Loop | undefined;

  constructor(client: Client, options: WatchOptions) {
    this.#client = client;
    this.#options = options;
  }

  /** The settings with our callbacks ahead of the caller's. An agent puts its own with them. */
  withCallbacks(settings: CallSettings): CallSettings {
    const transforms = [settings.experimental_transform ?? [], () => notesInStream(() => this.#loop?.guard)];
    return {
      ...settings,
      ...(guardOptionsFor(this.#options) && { experimental_transform: transforms.flat() }),
      onToolExecutionStart: this.#before(
        settings.onToolExecutionStart ?? settings.experimental_onToolCallStart,
        (loop, { toolCall }: ai.ToolExecutionStartEvent<ai.ToolSet>) => loop.calls.started(toolCall),
      ),
      onToolExecutionEnd: this.#before(
        settings.onToolExecutionEnd ?? settings.experimental_onToolCallFinish,
        (loop, event: ai.ToolExecutionEndEvent<ai.ToolSet>) => loop.calls.ended(event),
      ),
      onStepEnd: this.#before(settings.onStepEnd ?? settings.onStepFinish, (loop, step: Step) =>
        loop.stepEnded(step),
      ),
      onEnd: this.#before(settings.onEnd ?? settings.onFinish, (loop, end: LoopEnd) => loop.loopEnded(end)),
    };
  }

  /** Starts the run. `settings` are those that the loop will really use. */
  start(settings: CallSettings, agentDefault?: Condition): CallSettings {
    const hooked = this.#client.services.log.contain(() => {
      const conditions = new Conditions(settings.stopWhen, agentDefault);
      this.#loop = new Loop(this.#client, this.#options, settings, conditions);
      const { guard } = this.#loop;
      const stopWhen: Condition = async (state) =>
        (await conditions.anyMet(state)) || (guard?.ends(state.steps) ?? false);
      return {
        ...settings,
        ...(guard && { prepareStep: guard.prepareStep(settings.prepareStep) }),
        stopWhen,
        telemetry: adding(
          this.#integration(this.#loop),
          settings.telemetry ?? settings.experimental_telemetry,
        ),
        onLanguageModelCallEnd: this.#before(
          settings.onLanguageModelCallEnd ?? settings.experimental_onLanguageModelCallEnd,
          (loop, event: ai.LanguageModelCallEndEvent<ai.ToolSet>) => loop.models.answered(event),
        ),
        onStepError: this.#before(settings.onStepError, (loop, { error }: { error: unknown }) =>
          loop.streamFailed(error),
        ),
        onChunk: this.#before(
          settings.onChunk,
          (loop, { chunk }: { chunk: ai.TextStreamPart<ai.ToolSet> }) => {
            if (chunk.type === "error") loop.lastErrorChunk = chunk;
          },
        ),
      };
    });
    return hooked ?? settings;
  }

  /** The started call is a stream, so its end comes through the hooks and not through a promise. */
  streams(): void {
    if (this.#loop) this.#loop.streaming = true;
  }

  /** Makes the call, and passes on whatever it returns or throws. */
  observe(call: () => unknown): unknown {
    const threw = (error: unknown): never => {
      if (!this.#loop) this.start({ stopWhen: [] });
      this.#tell((loop) => loop.threw(error));
      throw error;
    };
    const resolved = (result: unknown) => {
      this.#tell((loop) => loop.resolved());
      return result;
    };
    try {
      const result = call();
      if (result instanceof Promise) return result.then(resolved, threw);
      this.streams();
      return result;
    } catch (error) {
      return threw(error);
    }
  }

  #integration({ calls }: Loop): ai.Telemetry {
    return {
      executeTool: ({ toolCallId, execute }) => calls.execute(toolCallId, execute),
      onLanguageModelCallStart: (model) => this.#tell((loop) => loop.models.prepared(model)),
      executeLanguageModelCall: async ({ execute }) => {
        this.#tell((loop) => loop.models.sent());
        try {
          return await execute();
        } catch (error) {
          this.#tell((loop) => loop.models.failed(error));
          throw error;
        }
      },
      onAbort: ({ reason }) => this.#tell((loop) => loop.aborted(reason)),
      onError: (event) => this.#tell((loop) => loop.streamFailed((event as { error: unknown }).error)),
    };
  }

  #before<Event>(theirs: unknown, ours: (loop: Loop, event: Event) => void): (event: Event) => unknown {
    return (event) => {
      this.#tell((loop) => ours(loop, event));
      return (theirs as Callback | undefined)?.(event);
    };
  }

  #tell(news: (loop: Loop) => void): void {
    this.#client.services.log.contain(() => this.#loop && news(this.#loop));
  }
}

/** A call's own integrations replace the global ones, and those that the caller switched off must stay off. */
function adding(integration: ai.Telemetry, telemetry: ai.TelemetryOptions = {}): ai.TelemetryOptions {
  if (telemetry.isEnabled === false)
    return { integrations: integration, recordInputs: false, recordOutputs: false };
  const others = telemetry.integrations ?? globalThis.AI_SDK_TELEMETRY_INTEGRATIONS ?? [];
  return { ...telemetry, integrations: [others, integration].flat() };
}

/** A stream that its reader left gives no sign, until it is collected. */
const abandoned = new FinalizationRegistry<Run>((run) => run.stop("aborted", { detail: "abandoned" }));

/** One SDK call, reported as a run or as the next part of a paused one. The first ending stands. */
class Loop {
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
    const last = lastMessage(settings);
    const answered = answeredApprovals(last);
    const [doneTool, ...otherDoneTools] = [options.doneTool].flat();
    const runId = options.runId ?? answered.map((id) => pausedRuns.get(id)).find(Boolean);
    const guard = guardOptionsFor(options);
    this.run = client.run(
      options.agent ?? (settings.telemetry ?? settings.experimental_telemetry)?.functionId,
      {
        ...options,
        runId,
        remote: guard?.remote && !guard.shadow,
        timeoutS: options.timeoutS ?? totalTimeoutS(settings),
        maxSteps: conditions.stepCap ?? options.maxSteps,
        doneTool: otherDoneTools.length === 0 ? doneTool : undefined,
      },
    );
    for (const id of answered) this.run.release(client.services.digester.digest(id));
    this.guard = guard && new Guard(this.run, client.services, guard, runId !== undefined);
    // Only a thread has an earlier turn to tell this one from. A child's prompt is its parent's, not a person's.
    if (runId === this.run.chainId && last?.role === "user") this.run.userInput(last.content);
    this.models = new ModelCalls(this.run, settings.abortSignal);
    this.calls = new ToolCalls(this.run, settings, this.guard);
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

function lastMessage({ prompt, messages }: CallSettings): ai.ModelMessage | undefined {
  return typeof prompt === "string" ? { role: "user", content: prompt } : (prompt ?? messages)?.at(-1);
}

/** A deadline can never be extended, so one part's timeout must not bind a run that may wait for a person. */
function totalTimeoutS(settings: CallSettings): number | undefined {
  const timeoutMs = getTotalTimeoutMs(settings.timeout);
  return timeoutMs == null || mayPause(settings) ? undefined : timeoutMs / 1000;
}

/** By approval id, so that a resume in this process finds its run without a `runId`. */
const pausedRuns = new Map<string, string>();

function askForApprovals(run: Run, digester: Digester, step: Step, { approval }: WatchOptions): void {
  const requests = step.content.filter((part) => part.type === "tool-approval-request");
  for (const { approvalId } of requests.filter((request) => !request.isAutomatic)) {
    const batch = `${step.callId}.${step.stepNumber}`;
    run.approval({ ...approval, leaseId: digester.digest(approvalId), batch, resumeToken: approvalId });
    pausedRuns.set(approvalId, run.id);
  }
  for (const oldest of pausedRuns.keys()) {
    if (pausedRuns.size <= REMEMBERED_PAUSES) break;
    pausedRuns.delete(oldest);
  }
}

/** The ids of the approvals that this call answers, yes or no. The SDK too reads only the last message. */
function answeredApprovals(last: ai.ModelMessage | undefined): string[] {
  if (last?.role !== "tool") return [];
  return last.content.filter((part) => part.type === "tool-approval-response").map((part) => part.approvalId);
}

function mayPause({ toolApproval, tools = {} }: CallSettings): boolean {
  return (
    toolApproval != null ||
    Object.values(tools).some((tool) => tool.needsApproval || tool.type === "provider")
  );
}
