/** Every way for the SDK's loop to end. tests/typescript/test_ai_sdk.py says what each must come to. */

import { hasToolCall, isLoopFinished, isStepCount, Output } from "ai";
import { z } from "zod";
import type { Step, WatchOptions } from "../../src/ai-sdk/options.ts";
import { calls, rejectOnAbort, says, scripted, TOKENS_A_TURN, type Turn } from "./model.ts";
import type { Settings } from "./modes.ts";
import { answering, tools } from "./tools.ts";

export type Go = (settings: Settings, options?: WatchOptions) => Promise<Parameters<typeof answering>[0]>;

const search = (query = "refunds") => calls("search", { query });
const pay = () => calls("pay", { query: "invoice" });
const done = says("Done.");
const fails: Turn = () => Promise.reject(new SyntaxError("no model today"));
const needsApproval = { toolApproval: { pay: "user-approval" } };
const approval = { owner: "finance", timeoutS: 3600 };
let searches = 0;
const searchesAnew: Turn = async () => search(`topic ${searches++}`);

function turns(...script: [Turn, ...Turn[]]): Settings {
  return { model: scripted(...script), tools, stopWhen: isStepCount(8) };
}

function abortedInModelCall(reason?: unknown): Settings {
  const controller = new AbortController();
  const abort: Turn = (signal) => {
    controller.abort(reason);
    return rejectOnAbort(signal);
  };
  return { ...turns(search(), abort), abortSignal: controller.signal };
}

async function answered(go: Go, approved: boolean) {
  const response = await go({ ...turns(pay()), ...needsApproval, timeout: 60_000 }, { approval });
  // With no `runId`: the adapter has to find the paused run itself.
  await go(
    { ...turns(done), ...needsApproval, messages: answering(response, approved) },
    { runId: undefined },
  );
}

export const ENDINGS: Record<string, (go: Go) => Promise<unknown>> = {
  healthy: (go) => go(turns(searchesAnew, searchesAnew, searchesAnew, searchesAnew, searchesAnew, done)),
  "answer at the cap": (go) => go({ ...turns(search(), done), stopWhen: isStepCount(2) }),
  "outcome found": (go) => go(turns(done), { outcome: async () => true }),
  "outcome missing": (go) => go(turns(done), { outcome: () => false }),
  "parallel calls": (go) => go(turns(calls("search", ...[..."abcdef"].map((query) => ({ query }))), done)),

  loop: (go) => go(turns(search())),
  "loop with telemetry off": (go) => go({ ...turns(search()), telemetry: { isEnabled: false } }),
  "loop with inputs unrecorded": (go) =>
    go({ ...turns(search()), telemetry: { recordInputs: false, recordOutputs: false } }),
  "loop of invalid calls": (go) => go(turns(calls("search", { query: 7 }))),
  "loop of denied calls": (go) => go({ ...turns(pay()), toolApproval: { pay: "denied" } }),

  "step cap": (go) => go({ ...turns(searchesAnew), stopWhen: [hasToolCall("submit"), isStepCount(3)] }),
  "default step cap": (go) => go({ model: scripted(searchesAnew), tools, onWarning() {} }),
  "own step cap": (go) =>
    go({ ...turns(searchesAnew), stopWhen: ({ steps }) => steps.length >= 2 }, { maxSteps: 2 }),
  "own token cap": (go) => {
    const overBudget = ({ steps }: { steps: Step[] }) => steps.length * TOKENS_A_TURN >= 40;
    return go({ ...turns(searchesAnew), stopWhen: [isStepCount(8), overBudget] }, { maxTokens: 40 });
  },
  "own condition": (go) => go({ ...turns(search()), stopWhen: () => true }),
  "cut off": (go) => go(turns(says("It was", "length"))),
  filtered: (go) => go(turns(says("", "content-filter"))),
  "unexplained finish": (go) => go(turns(says("Hm", "other"))),

  "done tool": (go) => go({ ...turns(search(), pay()), stopWhen: hasToolCall("pay") }),
  "done tool at the cap": (go) => go({ ...turns(pay()), stopWhen: [isStepCount(1), hasToolCall("pay")] }),
  "done tool without execute": (go) => go(turns(calls("submit", { query: "x" })), { doneTool: "submit" }),
  "hasToolCall without execute": (go) =>
    go({ ...turns(calls("submit", { query: "x" })), stopWhen: hasToolCall("submit") }),
  "hasToolCall for another tool": (go) =>
    go({ ...turns(pay()), stopWhen: hasToolCall("pay") }, { doneTool: "submit" }),
  "client-side tool": (go) => go(turns(calls("submit", { query: "x" }))),
  "done tool throws": (go) =>
    go({ ...turns(calls("broken", { query: "x" })), stopWhen: hasToolCall("broken") }),

  "approval asked": (go) => go({ ...turns(pay()), ...needsApproval }, { approval }),
  "approval asked of nobody": (go) => go({ ...turns(pay()), ...needsApproval }),
  "approval given": (go) => answered(go, true),
  "approval refused": (go) => answered(go, false),

  "tool throws": (go) => go(turns(calls("broken", { query: "x" }), done)),
  "tool times out": (go) => go({ ...turns(calls("hangs", { query: "x" }), done), timeout: { toolMs: 5 } }),
  "tool error rethrown": (go) => {
    const prepareStep = ({ steps }: { steps: Step[] }) => {
      for (const part of steps.at(-1)?.content ?? []) if (part.type === "tool-error") throw part.error;
      return undefined;
    };
    return go({ ...turns(calls("broken", { query: "x" })), prepareStep });
  },
  "model throws": (go) => go(turns(fails)),
  "model throws later": (go) => go({ ...turns(search(), fails), stopWhen: isLoopFinished() }),
  "model throws with telemetry off": (go) => go({ ...turns(fails), telemetry: { isEnabled: false } }),
  "model reports an error": (go) => go(turns(says("", "error"))),
  "output does not parse": (go) =>
    go({ ...turns(done), output: Output.object({ schema: z.object({ n: z.number() }) }) }),
  "invalid prompt": (go) => go({ ...turns(done), messages: [] }),
  "invalid setting": (go) => go({ ...turns(done), maxRetries: -1 }),
  "condition throws": (go) => go({ ...turns(search()), stopWhen: () => Promise.reject(new EvalError()) }),

  aborted: (go) => go(abortedInModelCall()),
  "aborted with a reason": (go) => go(abortedInModelCall("the user left")),
  "aborted before the start": (go) => go({ ...turns(rejectOnAbort), abortSignal: AbortSignal.abort() }),
  "signal times out": (go) => go({ ...turns(rejectOnAbort), abortSignal: AbortSignal.timeout(5) }),
  "total timeout": (go) => go({ ...turns(rejectOnAbort), timeout: 5 }),
  "timeout with telemetry off": (go) =>
    go({ ...turns(rejectOnAbort), timeout: 5, telemetry: { isEnabled: false } }),
  "step timeout": (go) => go({ ...turns(rejectOnAbort), timeout: { stepMs: 5 } }),
};
