/** `POST /v1/events`. It uses node:http because a pending `fetch` would keep the process alive. */

import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import type { Verdict } from "../verdicts.ts";

const REQUEST_TIMEOUT_MS = 10_000;
const BAD_URL = "the URL must look like http://HOST:PORT or https://HOST";
const PROBLEMS: Record<string, string> = {
  ABORT_ERR: "no answer in time",
  ERR_INVALID_URL: BAD_URL,
  ERR_INVALID_PROTOCOL: BAD_URL,
  ERR_INVALID_CHAR: "the token has a character that HTTP cannot carry",
};

export interface Endpoint {
  url: string;
  headers: Record<string, string>;
}

export type Answer =
  | { kind: "read"; rejected: Rejection[]; verdicts?: Verdict[] }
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
    const { errors, verdicts } = JSON.parse(body);
    return {
      kind: "read",
      rejected: errors.map(({ line, field, problem }: Rejection) => ({ line, field, problem })),
      verdicts: Array.isArray(verdicts) ? verdicts : undefined,
    };
  } catch {
    return { kind: "failed", problem: `HTTP ${status}, but not from runvitals; check RUNVITALS_URL` };
  }
}
