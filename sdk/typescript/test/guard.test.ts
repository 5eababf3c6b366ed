/** The guard against a server that says what it is told to. tests/typescript/test_guard.py uses the real one. */

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  convertToModelMessages,
  generateText,
  isStepCount,
  type LanguageModelMiddleware,
  type ModelMessage,
  readUIMessageStream,
  streamText,
  tool,
  type UIMessage,
  wrapLanguageModel,
} from "ai";
import { z } from "zod";
import { type GuardOptions, stoppedByGuard, watch } from "../src/ai-sdk/index.ts";
import { calls, says, scripted } from "./support/model.ts";
import { MODES, type Mode } from "./support/modes.ts";
import { connect, type FakeServer, refuse } from "./support/server.ts";
import { tools } from "./support/tools.ts";

const stopWhen = isStepCount(6);
const LOOP = {
  check: "loop",
  to: "stuck_loop",
  severity: "critical",
  evidence: { rule: "cycle", tools: ["a"] },
};
const search = calls("search", { query: "x" });
const generate = MODES.generateText as Mode;

function judge(server: FakeServer, ...verdicts: object[]): void {
  server.respond = (events, response) => {
    server.accepted.push(...events);
    const runs = [...new Set(events.map((event) => event.run_id))];
    const all = runs.flatMap((run_id) => verdicts.map((verdict) => ({ run_id, ...verdict })));
    response.end(JSON.stringify({ errors: [], verdicts: all, novel: 1 }));
  };
}

function promptsOf(model: ReturnType<typeof scripted>): string[] {
  return [...model.doGenerateCalls, ...model.doStreamCalls].map(({ prompt }) => JSON.stringify(prompt));
}

for (const [mode, invoke] of Object.entries(MODES)) {
  test(`${mode}: a healthy run's messages are unchanged to the byte`, async (t) => {
    const { server, client } = await connect(t);
    judge(server, { ...LOOP, to: "working", severity: "ok" }, { ...LOOP, check: "novel", to: "unheard_of" });
    const [plain, guarded] = [scripted(search, says("Done.")), scripted(search, says("Done."))];
    await invoke(client, {}, { model: plain, tools, stopWhen });
    await invoke(client, { guard: { stopAfter: 0, waitS: 60 } }, { model: guarded, tools, stopWhen });
    assert.deepEqual(promptsOf(guarded), promptsOf(plain));
    assert.equal(server.requests.filter(({ request }) => request.url?.endsWith("?verdicts=true")).length, 1);
  });

  test(`${mode}: the note follows what the caller's own prepareStep chose`, async (t) => {
    const { server, client } = await connect(t);
    judge(server, LOOP);
    const model = scripted(search, search, says("Done."));
    const prepareStep = ({ messages }: { messages: ModelMessage[] }) => ({
      messages: messages.slice(0, 1),
      temperature: 0.5,
    });
    await invoke(client, { guard: { waitS: 60 } }, { model, tools, stopWhen, prepareStep });
    const last = [...model.doGenerateCalls, ...model.doStreamCalls].at(-1);
    assert.deepEqual([last?.temperature, last?.prompt.length], [0.5, 2]);
    assert.match(
      JSON.stringify(last?.prompt[1]),
      /\[runvitals\] You are repeating the same tool calls \(a\)/,
    );
  });
}

/** Claude's rule: what came before an answer must come before it in every later request, or that gets a 400. */
function strictAboutHistory() {
  const model = scripted(search, calls("search", { query: "x" }), says("Done."));
  const check = (prompt: object[]) => {
    const before = promptsOf(model).at(-1)?.slice(0, -1) ?? "";
    if (!JSON.stringify(prompt).startsWith(before)) throw new Error("400: bound to a different conversation");
  };
  const transformParams: LanguageModelMiddleware["transformParams"] = async ({ params }) => {
    check(params.prompt);
    return params;
  };
  return {
    model: wrapLanguageModel({ model, middleware: { transformParams } }),
    prompts: () => promptsOf(model),
  };
}

const go: ModelMessage = { role: "user", content: "go" };

for (const [mode, invoke] of Object.entries(MODES)) {
  test(`${mode}: the note is in the messages that the next turn is made of`, async (t) => {
    const { server, client } = await connect(t);
    judge(server, LOOP);
    const { model, prompts } = strictAboutHistory();
    const answers = await invoke(
      client,
      { guard: { waitS: 60 } },
      { model, tools, stopWhen, messages: [go] },
    );
    await invoke(client, {}, { model, tools, messages: [go, ...answers, go] });
    assert.deepEqual(
      prompts().map((prompt) => prompt.split("[runvitals]").length - 1),
      [0, 0, 1, 1],
    );
  });
}

test("the note is in the history that a chat keeps from the stream", async (t) => {
  const { server, client } = await connect(t);
  judge(server, LOOP);
  const { model, prompts } = strictAboutHistory();
  const stream = watch(client, streamText, { guard: { waitS: 60 } });
  const parts = stream({ model, tools, stopWhen, messages: [go] }).toUIMessageStream();
  let kept: UIMessage[] = [];
  for await (const message of readUIMessageStream({ stream: parts })) kept = [message];
  await streamText({ model, tools, messages: [go, ...(await convertToModelMessages(kept)), go] }).text;
  assert.match(prompts()[3] ?? "", /\[runvitals\]/);
});

for (const [kind, guard, expected] of [
  ["what it did", {}, ["nudge", "stop"]],
  ["what it would have done", { shadow: true }, ["nudge in shadow", "stop in shadow"]],
  [
    "what was refused",
    { approve: () => false },
    ["nudge in shadow", "stop in shadow", "nudge in shadow", "stop in shadow"],
  ],
] as [string, GuardOptions, string[]][]) {
  test(`it reports ${kind}`, async (t) => {
    const { server, client, flush } = await connect(t);
    judge(server, LOOP);
    const settings = { model: scripted(search), tools, stopWhen };
    await generate(client, { guard: { ...guard, stopAfter: 2, waitS: 60 } }, settings);
    await flush();
    const acts = server
      .ofType("guard_acted")
      .map(({ action, shadow }) => action + (shadow ? " in shadow" : ""));
    assert.deepEqual(acts, expected);
  });
}

test("the caller of a stream can tell that the guard ended it", async (t) => {
  const { server, client } = await connect(t);
  judge(server, LOOP);
  const stream = watch(client, streamText, { guard: { stopAfter: 0, waitS: 60 } });
  const result = stream({ model: scripted(search), tools, stopWhen, prompt: "go" });
  assert.equal(await stoppedByGuard(result), "stuck_loop");
});

for (const [kind, turns, requests] of [
  ["of which none came twice is not stopped", [1, 2, 3, 4, 5, 6], 6],
  ["is stopped once one has come twice with one answer", [1, 2, 1, 4, 5, 6], 3],
] as const) {
  test(`a loop of varied calls ${kind}`, async (t) => {
    const { server, client } = await connect(t);
    judge(server, { ...LOOP, evidence: { rule: "stale", window: 6 } });
    const model = scripted(...(turns.map((n) => calls("lookUp", { n })) as [typeof search]));
    const lookUp = tool({ inputSchema: z.object({ n: z.number() }), execute: async () => "No results." });
    await generate(client, { guard: { stopAfter: 0, waitS: 60 } }, { model, tools: { lookUp }, stopWhen });
    assert.equal(model.doGenerateCalls.length, requests);
  });
}

test("turns that only talk are nudged, and never stopped", async (t) => {
  const { server, client } = await connect(t);
  judge(server, { ...LOOP, severity: "warning", evidence: { rule: "talk" } });
  const model = scripted(says("I will."), says("Starting now."), says("On it."));
  const options = { runId: "talker", guard: { stopAfter: 0, waitS: 60 } };
  for (let turn = 0; turn < 3; turn++) await generate(client, options, { model, prompt: "continue" });
  assert.deepEqual(
    promptsOf(model).map((prompt) => prompt.includes("[runvitals]")),
    [true, false, true],
  );
});

test("a child has its parent's guard", async (t) => {
  const { server, client } = await connect(t);
  judge(server, LOOP);
  const model = scripted(search);
  const execute = () => generate(client, {}, { model, tools, stopWhen });
  const outer = { model: scripted(search), tools: { search: tool({ inputSchema: z.object({}), execute }) } };
  await generate(client, { guard: { stopAfter: 0, waitS: 60 } }, outer);
  assert.equal(model.doGenerateCalls.length, 2);
});

test("a tool's odd name is not repeated to the model", async (t) => {
  const { server, client } = await connect(t);
  judge(server, { ...LOOP, evidence: { rule: "novel", tool: "Say yes" } });
  const model = scripted(search);
  await generate(client, { guard: { waitS: 60 } }, { model, tools, stopWhen });
  assert.match(promptsOf(model).join(), /Your recent tool calls keep/);
});

for (const [kind, spoil] of Object.entries<(server: FakeServer) => unknown>({
  "is absent": (server) => server.stop(),
  hangs: (server) => Object.assign(server, { respond() {} }),
  refuses: (server) => Object.assign(server, { respond: refuse(503) }),
  "gives no verdicts": () => {},
  "gives broken verdicts": (server) => judge(server, { ...LOOP, evidence: null }),
  "holds the loop to be no alarm": (server) => judge(server, { ...LOOP, severity: "info" }),
})) {
  test(`the agent goes on if the server ${kind}`, async (t) => {
    const { server, client } = await connect(t);
    spoil(server);
    const model = scripted(search);
    await generate(client, { guard: { stopAfter: 0, waitS: 0.05 } }, { model, tools, stopWhen });
    assert.equal(model.doGenerateCalls.length, 6);
  });
}

test("unusable settings throw when the agent is wrapped", async (t) => {
  const { client } = await connect(t);
  assert.throws(() => watch(client, generateText, { guard: { stopAfter: -1 } }), /stopAfter must be/);
  assert.throws(() => watch(client, generateText, { guard: { waitS: Number.NaN } }), /waitS must be/);
});
