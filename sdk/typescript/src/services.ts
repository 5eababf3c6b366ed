import type { Digester } from "./digests/digester.ts";
import type { Emit } from "./events.ts";
import type { Log } from "./log.ts";
import type { Presence } from "./presence.ts";
import type { Verdict } from "./verdicts.ts";

/** What a client lends to its runs. */
export interface Services {
  readonly digester: Digester;
  readonly log: Log;
  readonly heartbeatS: number;
  /** Weak, so that a run that nobody can stop any more falls silent. */
  readonly openRuns: Set<WeakRef<Presence>>;
  /** Outcome checks under way, for which a flush waits. */
  readonly checks: Set<Promise<void>>;
  emitterFor(runId: string): Emit;
  /** The run's present verdicts, if the server gives them in time. It never rejects. */
  verdictsOf(runId: string, waitS: number): Promise<Verdict[] | undefined>;
}
