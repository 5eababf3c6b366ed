/** The SDK says that a stop condition ended the loop, but not which one, nor what it stands for. */

import { hasToolCall, isStepCount } from "ai";
import type { Condition, Step } from "./options.ts";

// The SDK's conditions are anonymous closures, known only by their source. They are pure, so they can be
// asked about steps that never happened. A user's own condition is never called more than the SDK calls it.
const STEP_COUNT_SOURCE = String(isStepCount(1));
const TOOL_CALL_SOURCE = String(hasToolCall(""));
const HIGHEST_STEP_CAP_SOUGHT = 1000;

export class Conditions {
  readonly #all: Condition[];
  readonly #agentDefault: Condition | undefined;
  readonly #met = new Set<Condition>();

  /** `agentDefault` is the cap that a `ToolLoopAgent` without `stopWhen` makes for itself. */
  constructor(stopWhen: Condition | Condition[] = isStepCount(1), agentDefault?: Condition) {
    this.#all = [stopWhen].flat();
    this.#agentDefault = agentDefault;
  }

  async anyMet(state: { steps: Step[] }): Promise<boolean> {
    const ask = async (condition: Condition) => (await condition(state)) && this.#met.add(condition);
    return (await Promise.all(this.#all.map(ask))).some(Boolean);
  }

  get stepCap(): number | undefined {
    const caps = this.#withSource(STEP_COUNT_SOURCE);
    for (let length = 1; caps.length > 0 && length <= HIGHEST_STEP_CAP_SOUGHT; length++) {
      if (caps.some((cap) => cap({ steps: { length } as Step[] }))) return length;
    }
    return undefined;
  }

  get reachedStepCap(): boolean {
    return [...this.#met].some((met) => met === this.#agentDefault || String(met) === STEP_COUNT_SOURCE);
  }

  /** The function name of a condition that was met, if it has one of its own. */
  get metName(): string | undefined {
    return [...this.#met].map(({ name }) => name).find((name) => name && name !== "stopWhen");
  }

  /** Whether a `hasToolCall` names this tool. The SDK never asks that of a tool without `execute`. */
  stopOnCallTo(toolName: string): boolean {
    const steps = [{ toolCalls: [{ toolName }] }] as Step[];
    return this.#withSource(TOOL_CALL_SOURCE).some((condition) => condition({ steps }));
  }

  #withSource(source: string): Condition[] {
    return this.#all.filter((condition) => String(condition) === source);
  }
}
