import type {
  LanguageModelCallEndEvent,
  Telemetry,
  TelemetryOptions,
  TextStreamPart,
  ToolExecutionEndEvent,
  ToolExecutionStartEvent,
  ToolSet,
} from "ai";
import type { Client } from "../client.ts";
import { inReportedCall } from "../run.ts";
import type { LoopEnd } from "./causes.ts";
import { Conditions } from "./conditions.ts";
import { guardOptionsFor, notesInStream } from "./guard.ts";
import { Loop } from "./loop.ts";
import type { CallSettings, Condition, Step, WatchOptions } from "./options.ts";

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
        (loop, { toolCall }: ToolExecutionStartEvent<ToolSet>) => loop.calls.started(toolCall),
      ),
      onToolExecutionEnd: this.#before(
        settings.onToolExecutionEnd ?? settings.experimental_onToolCallFinish,
        (loop, event: ToolExecutionEndEvent<ToolSet>) => loop.calls.ended(event),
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
          (loop, event: LanguageModelCallEndEvent<ToolSet>) => loop.models.answered(event),
        ),
        onStepError: this.#before(settings.onStepError, (loop, { error }: { error: unknown }) =>
          loop.streamFailed(error),
        ),
        onChunk: this.#before(settings.onChunk, (loop, { chunk }: { chunk: TextStreamPart<ToolSet> }) => {
          if (chunk.type === "error") loop.lastErrorChunk = chunk;
        }),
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

  #integration({ run }: Loop): Telemetry {
    return {
      executeTool: ({ execute }) => inReportedCall(run, execute),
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
function adding(integration: Telemetry, telemetry: TelemetryOptions = {}): TelemetryOptions {
  if (telemetry.isEnabled === false)
    return { integrations: integration, recordInputs: false, recordOutputs: false };
  const others = telemetry.integrations ?? globalThis.AI_SDK_TELEMETRY_INTEGRATIONS ?? [];
  return { ...telemetry, integrations: [others, integration].flat() };
}
