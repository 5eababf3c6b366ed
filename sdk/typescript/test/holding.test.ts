/** A refund that times out, with the real provider classes on a mock `fetch`, and orders from a person. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { isStepCount, type Tool, tool } from "ai";
import { z } from "zod";
import type { GuardOptions } from "../src/ai-sdk/index.ts";
import { tool as declared } from "../src/index.ts";
import { calls, says, scripted, type Turn } from "./support/model.ts";
import { MODES, type Mode } from "./support/modes.ts";
import { connect } from "./support/server.ts";

const inputSchema = z.looseObject({});
const stopWhen = isStepCount(9);
const generate = MODES.generateText as Mode;
const refund = (input = {}) => calls("refund", { order: 7, ...input });
const look = calls("get_order", {});

/** Its first call lands, and then fails with `failure`. */
function ledger(failure: Error | null = new DOMException("The operation timed out", "TimeoutError")) {
  const paid: unknown[] = [];
  const pay = async (input: unknown) => {
    if (paid.push(input) === 1 && failure) throw failure;
    return { refund: `r-${paid.length}` };
  };
  const get_order = tool({ inputSchema, execute: async () => "Not refunded yet." });
  return { paid, pay, tools: { refund: tool({ inputSchema, execute: pay }) as Tool, get_order } };
}

/** Asks for the refund twice, and then answers. */
function claude(bodies: string[]) {
  const fetch = async (_url: unknown, request?: RequestInit) => {
    const id = `t${bodies.push(String(request?.body))}`;
    const isDone = bodies.length > 2;
    const part = isDone
      ? { type: "text", text: "Done." }
      : { type: "tool_use", id, name: "refund", input: { order: 7 } };
    const [stop_reason, usage] = [isDone ? "end_turn" : "tool_use", { input_tokens: 1, output_tokens: 1 }];
    const message = { type: "message", id, role: "assistant", content: [part], stop_reason, usage };
    if (!JSON.parse(String(request?.body)).stream) return Response.json(message);
    const events = [
      { type: "message_start", message: { ...message, content: [], stop_reason: null } },
      { type: "content_block_start", index: 0, content_block: part },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason }, usage },
      { type: "message_stop" },
    ];
    return new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
  };
  return createAnthropic({ apiKey: "mock", fetch })("claude-sonnet-4-5");
}

for (const [mode, invoke] of Object.entries(MODES)) {
  test(`${mode}: a refund that times out is paid once under a guard, with no server and no telemetry`, async (t) => {
    const { server, client } = await connect(t);
    server.stop();
    const [{ paid, tools }, bodies] = [ledger(), [] as string[]];
    await invoke(
      client,
      { guard: {} },
      { model: claude(bodies), tools, stopWhen, telemetry: { isEnabled: false } },
    );
    assert.equal(paid.length, 1);
    const result = JSON.parse(bodies[2] ?? "").messages.at(-1).content[0];
    assert.match(
      result.content,
      /^\[runvitals\] This call was not made\. The same call got no answer earlier/,
    );
  });

  test(`${mode}: with no guard it is paid twice, and its first call is unanswered`, async (t) => {
    const { server, client, flush } = await connect(t);
    const { paid, tools } = ledger();
    await invoke(client, {}, { model: claude([]), tools, stopWhen });
    await flush();
    assert.equal(paid.length, 2);
    assert.deepEqual(
      server.ofType("action").map((action) => action.unanswered),
      [true, undefined],
    );
  });
}

const together = (...turns: ReturnType<typeof calls>[]): Turn => ({
  content: turns.flatMap((turn) => turn.content),
  finishReason: "tool-calls",
});

for (const [kind, turns, guard, paidTimes, acts] of [
  ["is held, however often", [refund(), refund(), refund()], {}, 1, ["hold", "hold"]],
  ["is freed by a look", [refund(), look, refund()], {}, 2, []],
  ["is not freed by a look beside the attempt", [together(refund(), look), refund()], {}, 1, ["hold"]],
  ["is held while the first is in flight", [together(refund(), refund())], {}, 1, ["hold"]],
  [
    "goes under an idempotency key",
    [refund({ idempotency_key: "k" }), refund({ idempotency_key: "k" })],
    {},
    2,
    [],
  ],
  ["goes with hold off", [refund(), refund()], { hold: false }, 2, []],
  ["is only reported in shadow", [refund(), refund()], { shadow: true }, 2, ["hold in shadow"]],
  [
    "goes if the owner refuses the hold",
    [refund(), refund()],
    { approve: async () => false },
    2,
    ["hold in shadow"],
  ],
] as [string, [Turn], GuardOptions, number, string[]][]) {
  test(`a retry ${kind}`, async (t) => {
    const { server, client, flush } = await connect(t);
    const { paid, tools } = ledger();
    await generate(client, { guard }, { model: scripted(...turns, says("Done.")), tools, stopWhen });
    await flush();
    assert.equal(paid.length, paidTimes);
    assert.deepEqual(
      server.ofType("guard_acted").map(({ action, shadow }) => action + (shadow ? " in shadow" : "")),
      acts,
    );
    const blocked = server.ofType("action").filter((action) => action.error_class === "ToolBlocked");
    assert.equal(blocked.length, acts.filter((act) => act === "hold").length);
  });
}

test("a retry goes after a rejection, and after a person has spoken", async (t) => {
  const { client } = await connect(t);
  const rejected = ledger(new Error("429 Too Many Requests"));
  await generate(
    client,
    { guard: {} },
    { model: scripted(refund(), refund(), says("Done.")), tools: rejected.tools, stopWhen },
  );
  const { paid, tools } = ledger();
  for (const prompt of ["Refund it.", "It did not arrive. Try again."]) {
    await generate(
      client,
      { guard: {}, runId: "chat" },
      { model: scripted(refund(), says("Done.")), tools, stopWhen, prompt },
    );
  }
  assert.deepEqual([rejected.paid.length, paid.length], [2, 2]);
});

type Pay = ReturnType<typeof ledger>["pay"];
const annotations = { readOnlyHint: false, idempotentHint: false };

for (const [how, settingsOf, paidTimes] of [
  ["only its name", (pay: Pay) => ({ execute: pay }), 2],
  ["`tool`", (pay: Pay) => ({ execute: declared("refund", pay, { access: "add" }) }), 1],
  [
    "a `tool` inside it",
    (pay: Pay) => ({ execute: (input: unknown) => declared("pay", pay, { access: "add" })(input) }),
    1,
  ],
  ["an MCP annotation", (pay: Pay) => ({ execute: pay, metadata: { annotations } }), 1],
] as const) {
  test(`a duplicate is paid ${paidTimes} times if ${how} says that it adds`, async (t) => {
    const { client } = await connect(t);
    const { paid, pay, tools } = ledger(null);
    tools.refund = { inputSchema, ...settingsOf(pay) };
    await generate(
      client,
      { guard: {} },
      { model: scripted(refund(), look, refund(), says("Done.")), tools, stopWhen },
    );
    assert.equal(paid.length, paidTimes);
  });
}

for (const [kind, guard, action, requests, notes] of [
  ["a note is passed on once", { remote: true }, "note", 9, 1],
  ["a stop ends the run", { remote: true }, "stop", 1, 0],
  ["a guard that was not told to obey does not", {}, "stop", 9, 0],
  ["nor does one in shadow", { remote: true, shadow: true }, "stop", 9, 0],
] as const) {
  test(`orders: ${kind}`, async (t) => {
    const { server, client, flush } = await connect(t);
    server.respond = (events, response) => {
      server.accepted.push(...events);
      const order = {
        type: "order",
        run_id: events[0]?.run_id,
        order_id: "o1",
        action,
        note: "Try the archive.",
      };
      response.end(JSON.stringify({ errors: [], verdicts: [], orders: [order] }));
    };
    const model = scripted(async () => calls("get_order", {}));
    const messages = await generate(
      client,
      { guard: { ...guard, waitS: 60 } },
      { model, tools: ledger().tools, stopWhen },
    );
    await flush();
    const obeys = requests === 1 || notes === 1;
    assert.equal(model.doGenerateCalls.length, requests);
    assert.equal(JSON.stringify(messages).split("says: Try the archive.").length - 1, notes);
    assert.equal(server.ofType("run_started")[0]?.remote, obeys || undefined);
    assert.deepEqual(
      server.ofType("guard_acted").map((act) => act.order_id),
      obeys ? ["o1"] : [],
    );
  });
}
