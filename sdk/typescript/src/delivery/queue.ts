/** The events that wait for the server, and which are lost when there are too many. */

import { type Event, WORTH } from "../events.ts";
import { encodeEvent } from "./encoding.ts";

// A repeated id counts once only within its run's last 1,024. Half of that lets a request that timed out
// arrive even after the batch that followed its repeat.
const MAX_BATCH_EVENTS = 500;
const MAX_BATCH_CHARACTERS = 256 * 1024;

const RECEIPT = WORTH.run_stopped;

export interface Entry {
  readonly order: number;
  readonly runId: string;
  readonly ts: number;
  readonly worth: number;
  line: string;
  /** Above zero, this entry is a gap that stands for so many events. */
  lost: number;
}

/** Events in order, bounded in number. A run's first dropped event turns into its `gap`, in place. */
export class EventQueue {
  /** How many events were ever added. */
  added = 0;
  readonly #capacity: number;
  readonly #entries = new Set<Entry>();
  readonly #shares: Shares<Entry>;
  readonly #gaps = new Map<string, Entry>();

  constructor(capacity: number) {
    this.#capacity = capacity;
    this.#shares = new Shares(Math.floor(capacity / 2));
  }

  get oldest(): Entry | undefined {
    const [entry] = this.#entries;
    return entry;
  }

  /** Returns whether an event, maybe this one, was dropped for lack of room. */
  add(event: Event, worth: number): boolean {
    const line = encodeEvent(event);
    const entry = { order: this.added++, runId: event.run_id, ts: event.ts, worth, line, lost: 0 };
    this.#entries.add(entry);
    this.#shares.add(entry);
    if (this.#entries.size - this.#gaps.size <= this.#capacity) return false;
    this.lose(this.#shares.firstToGo ?? entry);
    return true;
  }

  /** Counts an event, queued or already taken, in its run's gap. */
  lose(entry: Entry): void {
    this.#shares.delete(entry);
    const gap = this.#gaps.get(entry.runId);
    if (gap) {
      gap.lost += 1;
      this.#entries.delete(entry);
    } else if (this.#gaps.size < this.#capacity) {
      entry.lost = 1;
      this.#gaps.set(entry.runId, entry);
      this.#entries.add(entry);
    } else {
      this.#entries.delete(entry);
    }
  }

  /** Takes the oldest events that fit in one request. */
  takeBatch(): Entry[] {
    const batch: Entry[] = [];
    let characters = 0;
    for (const entry of this.#entries) {
      batch.push(this.#take(entry));
      characters += entry.line.length;
      if (batch.length === MAX_BATCH_EVENTS || characters >= MAX_BATCH_CHARACTERS) break;
    }
    return batch;
  }

  #take(entry: Entry): Entry {
    this.#entries.delete(entry);
    this.#shares.delete(entry);
    if (entry.lost > 0) {
      this.#gaps.delete(entry.runId);
      entry.line = encodeEvent({ type: "gap", run_id: entry.runId, ts: entry.ts, lost: entry.lost });
    }
    return entry;
  }
}

export function requestBody(batch: Entry[]): string {
  return batch.map((entry) => entry.line).join("");
}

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
class Shares<Entry extends Queued> {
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
