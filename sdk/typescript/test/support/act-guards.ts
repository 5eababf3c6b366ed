/** Acts out guarded runs against `RUNVITALS_URL`, and prints what each model was told and what its caller saw. */

import assert from "node:assert/strict";
import { generateText, isStepCount, tool } from "ai";
import { z } from "zod";
import { stoppedByGuard, type WatchOptions, watch } from "../../src/ai-sdk/index.ts";
import { Client } from "../../src/index.ts";
import { calls, says, scripted, type Turn } from "./model.ts";
import { MODES, type Mode, type Settings } from "./modes.ts";
import { answering, tools } from "./tools.ts";

const client = new Client({ log() {} });
const search = (query = "refunds") => calls("search", { query });
const loops = (times: number): Turn[] => Array.from({ length: times }, () => async () => search());
const anew = (times: number): Turn[] => Array.from({ length: times }, (_, n) => search(`topic ${n}`));
const guard = { stopAfter: 3, waitS: 60 };
const lookUp = tool({ inputSchema: z.object({}), execute: async () => "No results." });

const CASES: Record<string, [Turn[], WatchOptions, Partial<Settings>?]> = {
  stubborn: [loops(1), { guard }],
  heeds: [[...loops(4), ...anew(5)], { guard: { ...guard, stopAfter: 1 } }],
  "nudges only": [loops(1), { guard: { waitS: 60 } }],
  "stops only": [loops(1), { guard: { ...guard, nudge: false } }],
  shadow: [loops(1), { guard: { ...guard, shadow: true } }],
  refused: [loops(1), { guard: { ...guard, approve: async ({ action }) => action === "nudge" } }],
  "broken callback": [loops(1), { guard: { ...guard, approve: () => assert.fail() } }],
  acknowledgements: [[async () => calls("click", { query: "next month" })], { guard }],
  stale: [Array.from({ length: 12 }, (_, n) => calls("lookUp", { n })), { guard }],
  "over budget": [anew(9), { guard: { stopOverBudget: true, waitS: 60 }, budgetTokens: 40 }],
  "at the cap": [loops(1), { guard }, { stopWhen: isStepCount(4) }],
};

const seen: Record<string, object> = {};

async function act(runId: string, turns: Turn[], invoke: (settings: Settings) => Promise<unknown>) {
  const model = scripted(...(turns as [Turn]), ...(turns.length > 1 ? [says("Done.")] : []));
  const own = { ...tools, click: tools.pay, lookUp: { ...lookUp, inputSchema: z.object({ n: z.number() }) } };
  const ended = await invoke({ model, tools: own, stopWhen: isStepCount(12) });
  const requests = [...model.doGenerateCalls, ...model.doStreamCalls];
  const notes = requests.flatMap(({ prompt }, index) => {
    const part = prompt.at(-1)?.content[0] as { text?: string };
    return index > 0 && part.text ? [[index + 1, part.text]] : [];
  });
  seen[runId] = { requests: requests.length, notes, verdict: typeof ended === "string" ? ended : null };
}

for (const [runId, [turns, options, own]] of Object.entries(CASES)) {
  const generate = watch(client, generateText, { runId, ...options });
  await act(runId, turns, async (settings) =>
    stoppedByGuard(await generate({ ...settings, ...own, prompt: "go" } as never)),
  );
}
for (const [mode, invoke] of Object.entries(MODES)) {
  await act(mode, loops(1), (settings) => invoke(client, { runId: mode, guard }, settings));
}
await act("approved", [...loops(5), calls("pay", { query: "x" }), ...loops(9)], async (settings) => {
  const invoke = MODES.generateText as Mode;
  const options = { runId: "approved", guard: { waitS: 60 } };
  const asks = { ...settings, toolApproval: { pay: "user-approval" } };
  await invoke(client, options, { ...asks, messages: answering(await invoke(client, options, asks), true) });
});

for (const [mode, invoke] of Object.entries(MODES)) {
  const runId = `across calls: ${mode}`;
  const model = scripted(async () => says("I will start now."));
  const ask = (prompt: string) => invoke(client, { runId, guard }, { model, prompt }).catch(() => {});
  for (let turn = 0; turn < 16; turn++) await ask("continue");
  const requests = () => [...model.doGenerateCalls, ...model.doStreamCalls];
  const notes = requests().filter(({ prompt }) => JSON.stringify(prompt).includes("[runvitals]")).length;
  const before = requests().length;
  await ask("Try the other branch.");
  seen[runId] = { requests: before, notes, afterAPerson: requests().length - before };
}

for (const [runId, options] of Object.entries({ held: { guard }, "paid twice": {} })) {
  let paid = 0;
  const execute = async () => (++paid === 1 ? Promise.reject(new Error("The request timed out")) : "r-2");
  const model = scripted(calls("refund", {}), calls("refund", {}), says("Done."));
  const settings = { model, tools: { refund: tool({ inputSchema: z.object({}), execute }) }, prompt: "go" };
  await watch(client, generateText, { runId, ...options })({ ...settings, stopWhen: isStepCount(9) });
  const result = model.doGenerateCalls[2]?.prompt.at(-1)?.content[0] as { output: { value: unknown } };
  seen[runId] = { paid, told: result.output.value };
}

const orderAStop: Turn = async () => {
  await client.flush(60);
  const body = JSON.stringify({ by: "ana", action: "stop", runs: ["ordered"] });
  const headers = { "content-type": "application/json" };
  assert.ok((await fetch(`${process.env.RUNVITALS_URL}/v1/orders`, { method: "POST", headers, body })).ok);
  return search();
};
const remote = watch(client, generateText, { runId: "ordered", guard: { remote: true, waitS: 60 } });
await act("ordered", [orderAStop, ...anew(9)], async (settings) =>
  stoppedByGuard(await remote({ ...settings, prompt: "go" } as never)),
);

assert.ok(await client.close(60));
console.log(JSON.stringify(seen));
