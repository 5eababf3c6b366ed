/** The adapter for the Vercel AI SDK. */

import type { generateText, streamText, ToolLoopAgent } from "ai";
import type { Client } from "../client.ts";
import { checkGuardOptions } from "./guard.ts";
import { Hooks } from "./loop.ts";
import type { CallSettings, Condition, WatchOptions } from "./options.ts";

export { type Decision, type GuardOptions, GuardStop, stoppedByGuard } from "./guard.ts";
export type { WatchOptions };

type Invoke = (settings: CallSettings) => unknown;

interface Agent {
  readonly settings: CallSettings;
  readonly id: string | undefined;
}

type Watchable = typeof generateText | typeof streamText | Record<keyof ToolLoopAgent, unknown>;

/**
 * Returns `generateText`, `streamText` or a `ToolLoopAgent` as it is, but for reporting each call as a run.
 * Wrapping is cheap: do it for each call to give that call its own `runId` or labels.
 */
export function watch<Target extends Watchable>(
  client: Client,
  target: Target,
  options: WatchOptions = {},
): Target {
  if (options.guard) checkGuardOptions(options.guard);
  if (typeof target !== "function") return watchAgent(client, target as Agent, options) as Target;
  const watched: Invoke = (settings) => {
    const hooks = new Hooks(client, options);
    return hooks.observe(() => (target as Invoke)(hooks.start(hooks.withCallbacks(settings))));
  };
  return watched as unknown as Target;
}

function watchAgent(client: Client, agent: Agent, options: WatchOptions): unknown {
  const watched = (method: "generate" | "stream") => (call: CallSettings) => {
    const hooks = new Hooks(client, { ...options, agent: options.agent ?? agent.id });
    // Only `prepareCall` sees the stop conditions and telemetry that this call will really use.
    const prepareCall = async (given: CallSettings) => {
      const prepared = ((await (agent.settings.prepareCall as Invoke | undefined)?.(given)) ??
        given) as CallSettings;
      const defaultCap =
        (agent.settings.stopWhen ?? call.stopWhen) ? undefined : (given.stopWhen as Condition);
      const timeout = call.timeout ?? prepared.timeout;
      const settings = hooks.start({ ...prepared, abortSignal: call.abortSignal, timeout }, defaultCap);
      if (method === "stream") hooks.streams();
      return settings;
    };
    const hooked = Object.create(agent, { settings: { value: { ...agent.settings, prepareCall } } });
    return hooks.observe(() => hooked[method](hooks.withCallbacks(call)));
  };
  return Object.create(agent, {
    generate: { value: watched("generate") },
    stream: { value: watched("stream") },
  });
}
