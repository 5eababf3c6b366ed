import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { isStepCount, registerTelemetry, tool } from "ai";
import { z } from "zod";
import { currentRun, tool as reported } from "../src/index.ts";
import { calls, says, scripted } from "./support/model.ts";
import { MODES, type Settings } from "./support/modes.ts";
import { connect, until } from "./support/server.ts";
import { answering, tools } from "./support/tools.ts";

const stopWhen = isStepCount(8);

function searchesOnce(): Settings {
  return { model: scripted(calls("search", { query: "x" }), says("Done.")), tools, stopWhen };
}

function callsOnce(execute: () => Promise<unknown>): Settings {
  return { ...searchesOnce(), tools: { search: tool({ inputSchema: z.object({}), execute }) } };
}

for (const [mode, invoke] of Object.entries(MODES)) {
  test(`${mode}: the caller's callbacks still run, under their deprecated names too`, async (t) => {
    const { client } = await connect(t);
    const heard: string[] = [];
    const names = [
      "onLanguageModelCallEnd",
      "onToolExecutionStart",
      "onToolExecutionEnd",
      "onStepFinish",
      "onFinish",
    ];
    const callbacks = Object.fromEntries(names.map((name) => [name, () => heard.push(name)]));
    await invoke(client, {}, { ...searchesOnce(), ...callbacks });
    assert.deepEqual(heard, [...names.slice(0, 4), "onLanguageModelCallEnd", "onStepFinish", "onFinish"]);
  });

  test(`${mode}: other telemetry hears what it would have heard`, async (t) => {
    const { client } = await connect(t);
    const heard: string[] = [];
    const listener = (name: string) => ({ onStart: () => void heard.push(name) });
    registerTelemetry(listener("global"));
    t.after(() => globalThis.AI_SDK_TELEMETRY_INTEGRATIONS?.pop());
    for (const telemetry of [undefined, { integrations: listener("own") }, { isEnabled: false }]) {
      await invoke(client, {}, { ...searchesOnce(), telemetry });
    }
    assert.deepEqual(heard, ["global", "own"]);
  });

  test(`${mode}: limits, tokens and timeouts are reported`, async (t) => {
    const { server, client, flush } = await connect(t);
    const settings = { timeout: { totalMs: 600_000, toolMs: 90_000 }, telemetry: { functionId: "finder" } };
    await invoke(client, {}, { ...searchesOnce(), ...settings });
    await flush();
    const [start, , call, action] = server.accepted;
    assert.deepEqual([start?.agent, start?.max_steps, start?.expects_outcome], ["finder", 8, false]);
    assert.equal(Math.round((Number(start?.deadline_at) - Number(start?.ts)) / 60), 10);
    assert.deepEqual([call?.timeout_s, action?.tokens], [90, undefined]);
    assert.deepEqual(
      server
        .ofType("model_call")
        .map((event) => [event.input_tokens, event.output_tokens, typeof event.reply]),
      [
        [10, 5, "undefined"],
        [10, 5, "string"],
      ],
    );
  });

  test(`${mode}: a call's timeout is no deadline for a run that may wait for a person`, async (t) => {
    const { server, client, flush } = await connect(t);
    await invoke(
      client,
      {},
      { ...searchesOnce(), timeout: 60_000, toolApproval: { search: "user-approval" } },
    );
    await flush();
    assert.deepEqual(
      server.ofType("run_started").map((event) => event.deadline_at),
      [undefined],
    );
  });

  test(`${mode}: a tool sees its run, and an agent inside it is a child`, async (t) => {
    const { server, client, flush } = await connect(t);
    const delegate = async () => {
      currentRun()?.progress({ delegated: 1 });
      return invoke(client, { runId: "inner" }, searchesOnce());
    };
    await invoke(client, { runId: "outer" }, callsOnce(delegate));
    await flush();
    assert.equal(server.ofType("progress")[0]?.run_id, "outer");
    assert.deepEqual(
      server.ofType("run_started").map((event) => [event.parent_run_id, event.chain_id]),
      [
        [undefined, "outer"],
        ["outer", "outer"],
      ],
    );
  });

  test(`${mode}: a thread's prompt is a person's input, and a child's is not`, async (t) => {
    const { server, client, flush } = await connect(t);
    const delegate = () => invoke(client, { runId: "inner" }, searchesOnce());
    await invoke(client, { runId: "thread" }, callsOnce(delegate));
    await flush();
    assert.deepEqual(
      server.ofType("user_input").map((event) => [event.run_id, typeof event.signature]),
      [["thread", "string"]],
    );
  });

  test(`${mode}: a tool that ignores an abort acknowledges it only when it ends`, async (t) => {
    const { server, client } = await connect(t);
    const controller = new AbortController();
    const ignoreAbort = async () => {
      controller.abort();
      await until(() => server.types.includes("cancel_requested"));
      return "paid";
    };
    await assert.rejects(invoke(client, {}, { ...callsOnce(ignoreAbort), abortSignal: controller.signal }));
    await until(() => server.types.includes("cancel_acknowledged") && server.types.includes("run_stopped"));
    assert.deepEqual(server.types.filter((type) => type !== "run_stopped").slice(3), [
      "cancel_requested",
      "action",
      "cancel_acknowledged",
    ]);
    assert.deepEqual(
      server.ofType("run_stopped").map((event) => event.cause),
      ["aborted"],
    );
  });

  test(`${mode}: a signal that outlives the call keeps no listener`, async (t) => {
    const { client } = await connect(t);
    const { signal } = new AbortController();
    await invoke(client, {}, { ...searchesOnce(), abortSignal: signal });
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  });

  test(`${mode}: a tool that the provider ran is a step`, async (t) => {
    const { server, client, flush } = await connect(t);
    const call = { toolCallId: "1", toolName: "web_search", providerExecuted: true, dynamic: true };
    const reply = says("Done.");
    reply.content.unshift(
      { type: "tool-call", ...call, input: "{}" },
      { type: "tool-result", ...call, result: "found" },
    );
    await invoke(client, {}, { model: scripted(reply) });
    await flush();
    assert.deepEqual(
      server.ofType("action").map((event) => [event.tool, typeof event.signature]),
      [["web_search", "string"]],
    );
  });

  test(`${mode}: no content is on the wire, not even a tool name that the model made up`, async (t) => {
    const { server, client, flush } = await connect(t);
    const query = "hunter2";
    const model = scripted(
      calls("search", { query }),
      calls("broken", { query }),
      calls(query, { query }),
      calls("pay", { query }),
      () => Promise.reject(new Error(query)),
    );
    const settings = { model, tools, stopWhen, prompt: query, toolApproval: { pay: "user-approval" } };
    const messages = answering(await invoke(client, {}, settings), true);
    await invoke(client, {}, { ...settings, prompt: undefined, messages }).catch(() => {});
    await flush();

    const wire = server.requests.map(({ body }) => body).join();
    assert.deepEqual(
      server.ofType("action").map((event) => event.tool),
      ["search", "broken", "(unknown tool)", "pay"],
    );
    assert.equal(server.ofType("action")[2]?.error_class, "ToolBlocked");
    assert.doesNotMatch(wire, /hunter2/);
    assert.ok(!wire.includes(/"approvalId":"(.+?)"/.exec(JSON.stringify(messages))?.[1] ?? ""));
  });

  test(`${mode}: an absent server changes nothing for the agent`, async (t) => {
    const { server, client } = await connect(t);
    server.stop();
    const messages = await invoke(client, {}, searchesOnce());
    assert.deepEqual(
      messages.map((message) => message.role),
      ["assistant", "tool", "assistant"],
    );
  });
}

test("a function that `tool` wraps counts once under the adapter", async (t) => {
  const { server, client, flush } = await connect(t);
  const execute = reported("lookup", async () => "Nothing.");
  const model = scripted(calls("search", {}), says("Done."));
  const search = tool({ inputSchema: z.object({}), execute });
  await MODES.generateText?.(client, {}, { model, tools: { search }, stopWhen: isStepCount(3) });
  await flush();
  assert.deepEqual(
    server.ofType("action").map((action) => action.tool),
    ["search"],
  );
});
