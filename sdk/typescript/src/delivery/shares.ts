/** Each run's share of the queue, so that the run which fills it is the one that loses events. */

import { WORTH } from "../events.ts";

const RECEIPT = WORTH.run_stopped;

interface Queued {
  readonly runId: string;
  readonly worth: number;
}

interface Share<Entry> {
  readonly byWorth: Set<Entry>[];
  size: number;
  /** The size, less the receipts that are spared. */
  weight: number;
}

/** Every operation takes constant time, since in an outage each new event displaces another. */
export class Shares<Entry extends Queued> {
  readonly #sparedReceipts: number;
  readonly #byRun = new Map<string, Share<Entry>>();
  readonly #byWeight: Set<Share<Entry>>[] = [];

  /** A run's stops and outcomes do not count against it, short of this many. */
  constructor(sparedReceipts: number) {
    this.#sparedReceipts = sparedReceipts;
  }

  /** The oldest event of least worth, of the run with most events waiting. */
  get firstToGo(): Entry | undefined {
    const [busiest] = this.#byWeight.at(-1) ?? [];
    const [entry] = busiest?.byWorth.find((entries) => entries?.size) ?? [];
    return entry;
  }

  add(entry: Entry): void {
    const share = this.#byRun.get(entry.runId) ?? { byWorth: [], size: 0, weight: 0 };
    this.#byRun.set(entry.runId, share);
    share.byWorth[entry.worth] = (share.byWorth[entry.worth] ?? new Set<Entry>()).add(entry);
    this.#resize(share, 1);
  }

  delete(entry: Entry): void {
    const share = this.#byRun.get(entry.runId);
    if (!share?.byWorth[entry.worth]?.delete(entry)) return;
    this.#resize(share, -1);
    if (share.size === 0) this.#byRun.delete(entry.runId);
  }

  #resize(share: Share<Entry>, change: number): void {
    const byWeight = this.#byWeight;
    byWeight[share.weight]?.delete(share);
    share.size += change;
    share.weight = share.size - Math.min(share.byWorth[RECEIPT]?.size ?? 0, this.#sparedReceipts);
    if (share.size > 0)
      byWeight[share.weight] = (byWeight[share.weight] ?? new Set<Share<Entry>>()).add(share);
    while (byWeight.length > 0 && !byWeight.at(-1)?.size) byWeight.pop();
  }
}
