import { setTimeout as sleep } from "node:timers/promises";
import type { Log } from "../errors.ts";
import { type Event, type EventType, type News, now, WORTH } from "../events.ts";
import { name } from "./encoding.ts";
import { type Endpoint, exitTasks, post, postAndWait, type Rejection } from "./http.ts";
import { type Entry, EventQueue, requestBody } from "./queue.ts";

const LINGER_MS = 20;
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;

interface Question {
  readonly runId: string;
  /** Of the event whose answer is awaited. */
  readonly order: number;
  answer(news: News | undefined): void;
}

/** Sends queued events in the background, in order, one request at a time. */
export class Sender {
  dropped = 0;
  readonly #endpoint: Endpoint;
  readonly #queue: EventQueue;
  readonly #exitFlushS: number;
  readonly #log: Log;
  readonly #flushes = new Set<() => void>();
  /** Batches out of the queue. The first is sent again, unchanged, until the server has read it. */
  readonly #inHand: Entry[][] = [];
  readonly #questions = new Set<Question>();
  #failing = false;
  #sending = false;
  #closed = false;
  #wake = new AbortController();

  constructor(endpoint: Endpoint, maxQueue: number, exitFlushS: number, log: Log) {
    this.#endpoint = endpoint;
    this.#queue = new EventQueue(maxQueue);
    this.#exitFlushS = exitFlushS;
    this.#log = log;
  }

  send(event: Event & { type: EventType }): void {
    if (this.#closed) {
      this.#countDrops(1, "the client is closed");
      return;
    }
    if (this.#queue.add(event, WORTH[event.type])) this.#countDrops(1, "the queue is full");
    if (!this.#sending) void this.#sendUntilEmpty();
  }

  /** Whether all that was queued before this call reached the server before the deadline. */
  flush(deadline: Promise<unknown>): Promise<boolean> {
    const { added } = this.#queue;
    const { dropped } = this;
    return new Promise((resolve) => {
      const finish = (delivered: boolean) => {
        this.#flushes.delete(check);
        resolve(delivered);
      };
      const check = () => {
        const oldest = [this.#inHand[0]?.[0], this.#queue.oldest];
        if (oldest.every((entry) => !entry || entry.order >= added)) finish(this.dropped === dropped);
      };
      void deadline.then(() => finish(false));
      this.#flushes.add(check);
      this.#wake.abort();
      check();
    });
  }

  /** It comes with the answer to a heartbeat, which follows all that the run has sent. */
  async newsOf(runId: string, waitS: number): Promise<News | undefined> {
    if (this.#failing || this.#closed) return undefined;
    const { promise, resolve } = Promise.withResolvers<News | undefined>();
    const question = { runId, order: this.#queue.added, answer: resolve };
    const timer = setTimeout(resolve, waitS * 1000, undefined);
    this.#questions.add(question);
    this.#log.contain(() => this.send({ type: "heartbeat", run_id: runId, ts: now() }));
    this.#wake.abort();
    const news = await promise;
    clearTimeout(timer);
    this.#questions.delete(question);
    if (!news) this.#log.warn("guard", "the server gave no verdicts in time, so a step went unguarded");
    return news;
  }

  close(): void {
    this.#closed = true;
    this.#abandon(this.#takeAll(), "the client closed before they were delivered");
    exitTasks.delete(this.#sendAtExit);
  }

  async #sendUntilEmpty(): Promise<void> {
    this.#sending = true;
    exitTasks.add(this.#sendAtExit);
    await this.#pause(LINGER_MS);
    let retryMs = FIRST_RETRY_MS;
    for (let batch = this.#nextBatch(); batch; batch = this.#nextBatch()) {
      if (await this.#deliver(batch)) {
        retryMs = FIRST_RETRY_MS;
        for (const check of this.#flushes) check();
      } else {
        await this.#pause(retryMs * (1 - Math.random() / 4));
        retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
      }
    }
    exitTasks.delete(this.#sendAtExit);
    this.#sending = false;
  }

  #nextBatch(): Entry[] | undefined {
    if (this.#inHand.length === 0 && this.#queue.oldest) this.#inHand.push(this.#queue.takeBatch());
    return this.#inHand[0];
  }

  /** False if the same batch has to be sent again. */
  async #deliver(batch: Entry[]): Promise<boolean> {
    const asked = [...this.#questions].filter(({ order }) => batch.some((entry) => entry.order === order));
    const answer = await post(this.#endpoint, requestBody(batch), asked.length > 0);
    this.#failing = answer.kind === "failed";
    if (this.#failing) for (const question of this.#questions) question.answer(undefined);
    if (this.#inHand[0] !== batch) return true; // abandoned meanwhile
    if (answer.kind === "failed") {
      this.#log.warn("delivery", `cannot deliver events (${answer.problem}); they stay queued`);
      return false;
    }
    this.#inHand.shift();
    if (answer.kind === "read") {
      for (const rejection of answer.rejected) this.#reject(batch, rejection);
      const { news } = answer;
      for (const question of asked) {
        const isOwn = (each: { run_id: string }) => each?.run_id === name(question.runId);
        question.answer(news && { verdicts: news.verdicts.filter(isOwn), orders: news.orders.filter(isOwn) });
      }
    } else if (batch.length > 1) {
      this.#inHand.unshift(batch.slice(0, batch.length >> 1), batch.slice(batch.length >> 1));
    } else {
      this.#reject(batch, { line: 1, problem: "too large" });
    }
    return true;
  }

  #reject(batch: Entry[], { line, field, problem }: Rejection): void {
    const entry = batch[line - 1];
    // A gap for a rejected gap would never end.
    if (!entry || entry.lost > 0) return;
    this.#queue.lose(entry);
    this.#countDrops(1, "the server rejected them", field ? `${field}: ${problem}` : problem);
  }

  /** A wait that a flush cuts short, and that does not keep the process alive. */
  async #pause(ms: number): Promise<void> {
    this.#wake = new AbortController();
    await sleep(ms, undefined, { ref: false, signal: this.#wake.signal }).catch(() => {});
  }

  readonly #sendAtExit = (): void => {
    const batches = this.#takeAll();
    const sent = this.#log.contain(() =>
      postAndWait(this.#endpoint, batches.map(requestBody), this.#exitFlushS),
    );
    this.#abandon(batches.slice(sent), "the process exited before they were delivered");
  };

  #takeAll(): Entry[][] {
    const batches = this.#inHand.splice(0);
    while (this.#queue.oldest) batches.push(this.#queue.takeBatch());
    return batches;
  }

  #abandon(batches: Entry[][], cause: string): void {
    const events = batches.flat().filter((entry) => entry.lost === 0);
    if (events.length > 0) this.#countDrops(events.length, cause);
  }

  #countDrops(count: number, cause: string, detail?: string): void {
    this.dropped += count;
    this.#log.warn(cause, `events dropped: ${cause}${detail ? ` (${detail})` : ""}; ${this.dropped} so far`);
  }
}
