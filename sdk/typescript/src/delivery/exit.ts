/** Sending while the process exits, when its own event loop will not turn again. */

import { Worker } from "node:worker_threads";
import type { Endpoint } from "./http.ts";

// Source text rather than a file, so that it survives the host's bundler.
const SEND_IN_ORDER = `
const { url, headers, bodies, sent, done } = require("node:worker_threads").workerData;
const { request } = require(/^https:/i.test(url) ? "node:https" : "node:http");
const post = (body) => new Promise((resolve) => {
  request(url, { method: "POST", headers }, (response) => resolve(response.resume().statusCode))
    .on("error", () => resolve(503))
    .end(body);
});
async function sendAll() {
  while (sent[0] < bodies.length) {
    const status = await post(bodies[sent[0]]);
    if (status === 200 || status === 400) Atomics.add(sent, 0, 1);
    else if (status < 500 && status !== 429) return;
    else await new Promise((resolve) => setTimeout(resolve, 200));
  }
}
sendAll().finally(() => {
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
});
`;

/** Blocks while another thread posts the bodies. Returns how many the server took before the deadline. */
export function postAndWait(endpoint: Endpoint, bodies: string[], timeoutS: number): number {
  const sent = new Int32Array(new SharedArrayBuffer(4));
  const done = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { ...endpoint, bodies, sent, done };
  // No preloads: the host's loaders and instrumentation would spend the deadline.
  const env = { ...process.env, NODE_OPTIONS: "" };
  new Worker(SEND_IN_ORDER, { eval: true, execArgv: [], env, workerData }).unref();
  Atomics.wait(done, 0, 0, timeoutS * 1000);
  return Atomics.load(sent, 0);
}

/** What to do at exit. It runs after a crash or `process.exit()` too. */
export const exitTasks = new Set<() => void>();
/** What to do before that, when a signal that the program does not handle is about to end it. */
export const signalTasks = new Set<(signal: string) => void>();

const SIGNALS = ["SIGTERM", "SIGINT"];

function runExitTasks(): void {
  for (const task of exitTasks) task();
}

function dieOf(signal: string): void {
  for (const task of signalTasks) task(signal);
  runExitTasks();
  signalTasks.clear();
  watchSignals();
  process.kill(process.pid, signal);
}

/** Listens only while nobody else does: some libraries count the listeners, and leave the exit to others. */
export function watchSignals(): void {
  for (const signal of SIGNALS) {
    const listeners = process.listenerCount(signal);
    if (listeners === 0 && signalTasks.size > 0) process.on(signal, dieOf);
    else if (listeners > 1 || signalTasks.size === 0) process.off(signal, dieOf);
  }
}

process.once("exit", runExitTasks);
for (const change of ["newListener", "removeListener"]) {
  process.on(change, (event) => SIGNALS.includes(event) && process.nextTick(watchSignals));
}
