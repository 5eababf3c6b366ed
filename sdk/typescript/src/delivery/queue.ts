import type { Event } from "../events.ts";
import { encodeEvent } from "./encoding.ts";
import { Shares } from "./shares.ts";

// A repeated id counts once only within its run's last 1,024. Half of that lets a request that timed out
// arrive even after the batch that followed its repeat.
const MAX_BATCH_EVENTS = 500;
const MAX_BATCH_CHARACTERS = 256 * 1024;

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
