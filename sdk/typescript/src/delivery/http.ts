/** `POST /v1/events`, at exit too. It uses node:http because a pending `fetch` would keep the process alive. */

import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { Worker } from "node:worker_threads";
import type { News } from "../events.ts";

const REQUEST_TIMEOUT_MS = 10_000;
const BAD_URL = "the URL must look like http://HOST:PORT or https://HOST";
const PROBLEMS: Record<string, string> = {
  ABORT_ERR: "no answer in time",
  ERR_INVALID_URL: BAD_URL,
  ERR_INVALID_PROTOCOL: BAD_URL,
  ERR_INVALID_CHAR: "the token has a character that HTTP cannot carry",
};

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

const SIGNALS = ["SIGTERM", "SIGINT"];

export interface Endpoint {
  url: string;
  headers: Record<string, string>;
}

export type Answer =
  | { kind: "read"; rejected: Rejection[]; news?: News }
  | { kind: "too_large" }
  | { kind: "failed"; problem: string };

export interface Rejection {
  line: number;
  field?: string | null;
  problem: string;
}

/** A bad address shows when it is used. The server's own `RUNVITALS_TOKEN` may list several; any will do. */
export function endpointAt(address: string, tokens = ""): Endpoint {
  const url = URL.parse(address.includes("://") ? address : `http://${address.trim()}`);
  if (url) url.pathname = url.pathname.replace(/(\/v1\/events)?\/*$/, "/v1/events");
  const token = /\S+/.exec(tokens)?.[0];
  return {
    url: url?.href ?? "",
    headers: {
      "content-type": "application/x-ndjson",
      ...(token && { authorization: `Bearer ${token}` }),
    },
  };
}

export async function post(endpoint: Endpoint, body: string, wantsVerdicts: boolean): Promise<Answer> {
  try {
    const url = new URL(endpoint.url);
    if (wantsVerdicts) url.searchParams.set("verdicts", "true");
    const response = await request(url, endpoint.headers, body);
    return readAnswer(response.statusCode ?? 0, await text(response));
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    return { kind: "failed", problem: PROBLEMS[code] ?? (message || code) };
  }
}

function request(url: URL, headers: Endpoint["headers"], body: string): Promise<http.IncomingMessage> {
  const transport = url.protocol === "https:" ? https : http;
  const options = { method: "POST", headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
  return new Promise((resolve, reject) => {
    transport
      .request(url, options, resolve)
      .on("socket", (socket) => socket.unref())
      .on("error", reject)
      .end(body);
  });
}

function readAnswer(status: number, body: string): Answer {
  if (status === 413) return { kind: "too_large" };
  if (status === 401 || status === 403) {
    return { kind: "failed", problem: `HTTP ${status}; check RUNVITALS_TOKEN` };
  }
  if (status !== 200 && status !== 400) return { kind: "failed", problem: `HTTP ${status}` };
  try {
    const { errors, verdicts, orders } = JSON.parse(body);
    return {
      kind: "read",
      rejected: errors.map(({ line, field, problem }: Rejection) => ({ line, field, problem })),
      news: Array.isArray(verdicts) ? { verdicts, orders: Array.isArray(orders) ? orders : [] } : undefined,
    };
  } catch {
    return { kind: "failed", problem: `HTTP ${status}, but not from runvitals; check RUNVITALS_URL` };
  }
}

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

function runExitTasks(): void {
  for (const task of exitTasks) task();
}

function dieOf(signal: string): void {
  for (const task of signalTasks) task(signal);
  runExitTasks();
  signalTasks.clear();
  watchSignals();
  process.kill(process.pid, signal);
  // A container's first process outlives the signal, but its runs have stopped.
  if (process.pid === 1) process.exit(signal === "SIGINT" ? 130 : 143);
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
