/** The client, and what it lends to its runs. */

import { endpointAt, signalTasks, watchSignals } from "./delivery/http.ts";
import { Sender } from "./delivery/sender.ts";
import { Digester } from "./digests/digester.ts";
import { Log } from "./errors.ts";
import { type Emit, type News, now } from "./events.ts";
import type { Presence } from "./presence.ts";
import { currentRun, Run, type RunOptions } from "./run.ts";

const MAX_SETTING = 1_000_000;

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
  /** The run's present verdicts and orders, if the server gives them in time. It never rejects. */
  newsOf(runId: string, waitS: number): Promise<News | undefined>;
}

export interface ClientOptions {
  /** Default: `RUNVITALS_URL`, else `http://127.0.0.1:8787`. */
  url?: string;
  /** Default: `RUNVITALS_TOKEN`. */
  token?: string;
  digester?: Digester;
  /** How many events may wait for the server. Default: 10,000. */
  maxQueue?: number;
  /** Default: 30. */
  heartbeatS?: number;
  /** How long the process may wait for the server as it exits. Default: 2. */
  exitFlushS?: number;
  /** Takes the client's warnings. Default: `console.warn`. */
  log?: (message: string) => void;
}

/** Reports runs to `runvitals serve`. It never throws into the agent, and only `flush` and `close` wait. */
export class Client {
  readonly #sender: Sender;
  readonly #services: Services;
  readonly #heartbeats: NodeJS.Timeout;

  constructor(options: ClientOptions = {}) {
    const { RUNVITALS_URL, RUNVITALS_TOKEN } = process.env;
    const url = options.url || RUNVITALS_URL || "http://127.0.0.1:8787";
    const endpoint = endpointAt(url, options.token ?? RUNVITALS_TOKEN);
    const log = new Log(options.log ?? console.warn);
    const setting = (name: "heartbeatS" | "maxQueue" | "exitFlushS", standard: number, least: number) => {
      const value = options[name] ?? standard;
      if (value >= least && value <= MAX_SETTING) return value;
      log.warn(name, `${name} must be from ${least} to ${MAX_SETTING}; using ${standard}`);
      return standard;
    };
    const heartbeatS = setting("heartbeatS", 30, 0.01);
    const sender = new Sender(endpoint, setting("maxQueue", 10_000, 1), setting("exitFlushS", 2, 0), log);

    this.#sender = sender;
    this.#services = {
      digester: options.digester ?? new Digester(),
      log,
      heartbeatS,
      openRuns: new Set(),
      checks: new Set(),
      emitterFor: (runId) => (type, fields) =>
        log.contain(() => sender.send({ type, run_id: runId, ts: now(), ...fields })),
      newsOf: (runId, waitS) => sender.newsOf(runId, waitS),
    };
    this.#heartbeats = setInterval(() => this.#beat(), heartbeatS * 1000).unref();
    signalTasks.add(this.#abortRuns);
    watchSignals();
  }

  /** How many events will never reach the server. */
  get dropped(): number {
    return this.#sender.dropped;
  }

  /** Starts a run, or resumes the one with this `runId`. Inside another run, it is that run's child. */
  run(agent?: string, options: RunOptions = {}): Run {
    return Run.start(this.#services, agent, options, currentRun());
  }

  /** A handle on a run that lives elsewhere, for a late outcome or to release a lease. */
  attach(runId: string): Run {
    return new Run(this.#services, { runId });
  }

  /** Resolves to whether every event so far, and each outcome being checked, reached the server in time. */
  async flush(timeoutS = 5): Promise<boolean> {
    const { promise: deadline, resolve: expire } = Promise.withResolvers<false>();
    const timer = setTimeout(expire, Math.min(timeoutS, MAX_SETTING) * 1000, false);
    const { checks } = this.#services;
    const checked = checks.size === 0 || (await Promise.race([Promise.all(checks), deadline])) !== false;
    const delivered = await this.#sender.flush(deadline);
    clearTimeout(timer);
    return checked && delivered;
  }

  /** Flushes, then drops whatever is left or comes later. */
  async close(timeoutS = 5): Promise<boolean> {
    clearInterval(this.#heartbeats);
    const delivered = await this.flush(timeoutS);
    this.#sender.close();
    signalTasks.delete(this.#abortRuns);
    watchSignals();
    return delivered;
  }

  /** @internal */
  get services(): Services {
    return this.#services;
  }

  #beat(): void {
    const { openRuns } = this.#services;
    for (const reference of openRuns) {
      const presence = reference.deref();
      if (presence) presence.beat();
      else openRuns.delete(reference);
    }
  }

  /** Children first, as they would stop of themselves. */
  readonly #abortRuns = (signal: string): void => {
    for (const reference of [...this.#services.openRuns].reverse()) {
      void reference.deref()?.run.stop("aborted", { detail: signal });
    }
  };
}
