/** Errors, ours and the host's: what can be said of one without quoting it, and where it is said. */

import type { StopCause } from "./events.ts";

const IDENTIFIER = /^[A-Za-z_]\w{0,63}$/;

const QUIET_MS = 60_000;

/** The error's class. A plain `Error` has none: most JavaScript throws that, whatever went wrong. */
export function className(error: unknown): string | undefined {
  try {
    if (!(error instanceof Error)) return undefined;
    return [error.name, error.constructor.name].find((name) => name !== "Error" && IDENTIFIER.test(name));
  } catch {
    return undefined;
  }
}

export function interruption(error: unknown): Extract<StopCause, "aborted" | "timeout"> | undefined {
  const name = className(error);
  if (name !== "AbortError") return name === "TimeoutError" ? "timeout" : undefined;
  // Node's own functions wrap the signal's reason.
  return className((error as Error).cause) === "TimeoutError" ? "timeout" : "aborted";
}

/** Warnings for the host's log, at most one a minute on each topic. */
export class Log {
  readonly #write: (message: string) => void;
  readonly #lastWritten = new Map<string, number>();

  constructor(write: (message: string) => void) {
    this.#write = write;
  }

  warn(topic: string, message: string): void {
    if (performance.now() - (this.#lastWritten.get(topic) ?? -Infinity) < QUIET_MS) return;
    this.#lastWritten.set(topic, performance.now());
    try {
      this.#write(`runvitals: ${message}`);
    } catch {
      // A broken logger is no reason to break the agent.
    }
  }

  /** Runs our own work inside the host's call, where an exception must not escape. */
  contain<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      // The message could be content, and logs get shipped.
      this.warn("internal", `recording an event threw ${className(error) ?? "an error"}; the agent goes on`);
      return undefined;
    }
  }
}
